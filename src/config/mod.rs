//! Settings, merged from the user's files, the project's files and the environment.
//!
//! Loading never fails. A bad value is reported with its place and leaves the layer below in force.

pub mod jsonc;
mod load;
pub mod paths;
mod problem;
mod report;
mod settings;
mod sources;
mod spellings;
mod teardown;
mod units;
mod write;

pub use load::{Assignment, Loaded, Unneeded, load};
pub use problem::{Origin, Problem};
pub use report::{Setting, schema};
pub use settings::{
    Backend, Config, Grant, Guard, History, JobKeys, Jobs, LogLevel, Mcp, Security, Subagents, TaskKeys,
};
pub use spellings::parse_key;
pub use units::{parse_size, parse_time};
pub use write::{set, unset};
