//! All text for people and models. Whatever came from a command or a name is made inert here.

pub mod command;
mod envelope;
pub mod listing;
pub mod mcp;
pub mod notice;
pub mod prompt;
mod table;
pub mod task;
mod view;
pub mod words;

pub use envelope::Envelope;
pub use table::{Cell, Table};
pub use view::{JobView, TaskView, Vitals};
