//! The modules of the `tend` binary. This library is not a stable interface.
//!
//! Imports point down this list, and within a row to the right:
//!
//! ```text
//! cli  mcp  top  setup
//! supervisor  guard
//! agents  keeper
//! store  render  protocol
//! config  policy  job
//! tree  output
//! os
//! ```

pub mod agents;
pub mod cli;
pub mod config;
pub mod guard;
pub mod job;
pub mod keeper;
pub mod mcp;
#[allow(unsafe_code)]
pub mod os;
pub mod output;
pub mod policy;
pub mod protocol;
pub mod render;
pub mod setup;
pub mod store;
pub mod supervisor;
pub mod top;
pub mod tree;
