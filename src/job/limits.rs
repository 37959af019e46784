//! Fixed limits on input, set above real use. `docs/jobs.md` lists them.

/// Linux refuses a single argument or variable above 128 KiB, and we add a few bytes.
pub const COMMAND_BYTES: usize = 127 * 1024;
pub const PROMPT_BYTES: usize = 1024 * 1024;
pub const NAME_CHARS: usize = 64;
/// One protocol message: a prompt or a command with its environment, after JSON escaping.
pub const MESSAGE_BYTES: usize = 16 * 1024 * 1024;
/// Input that a job has been sent and has not read yet.
pub const INPUT_BYTES: usize = 1024 * 1024;
