//! Generates `hosts/protocol.ts` and fails when the committed file differs.

use ts_rs::{Config, TS};

use super::VERSION;
use super::host::*;
use crate::config::{JobKeys, TaskKeys};
use crate::job::{Host, JobId, Outcome, Timestamp, TokenUsage};
use crate::policy::Mode;

fn declare<T: TS>() -> String {
    format!("{}export {}\n", T::docs().unwrap_or_default(), T::decl(&Config::new().with_large_int("number")))
}

macro_rules! declarations {
    ($($name:ty),*) => { [$(declare::<$name>()),*].join("\n") };
}

pub fn check_generated(file: &str, body: &str) {
    let path = format!("{}/hosts/{file}", env!("CARGO_MANIFEST_DIR"));
    let text =
        format!("// Generated from the Rust source by `UPDATE=1 cargo test --lib typescript`.\n\n{body}");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == text,
        "{file} is stale: run `UPDATE=1 cargo test --lib typescript`"
    );
}

#[test]
fn the_plugins_types_are_current() {
    #[rustfmt::skip]
    let types = declarations!(
        Request, Event, Hello, Notes, Open, Opened, CloseReason, Origin, Run, Truncation, RunResult, Delivery,
        Card, Row, TaskCall, RunnerCall, ChildHost, TaskResult, TaskEnded, Question, Host, JobId, Outcome,
        Timestamp, TokenUsage, Mode, JobKeys, TaskKeys
    );
    check_generated("protocol.ts", &format!("export const VERSION = {VERSION:?};\n\n{types}"));
}
