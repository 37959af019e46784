// Generated from the Rust source by `UPDATE=1 cargo test --lib typescript`.

export const VERSION = "1.0.0";

export type Request = { "type": "hello" } & Hello | { "type": "open" } & Open | { "type": "close", session: string, reason: CloseReason, } | { "type": "run" } & Run | { "type": "cancel", request: number, } | { "type": "background", session: string, } | { "type": "take", session: string, seen: Array<number>, only_waking: boolean, } | { "type": "confirm", notices: Array<number>, } | { "type": "hold", session: string, } | { "type": "compacted", session: string, } | { "type": "task" } & TaskCall | { "type": "task_started", task_id: JobId, child_session: string, } | { "type": "task_progress", task_id: JobId, message: string, } | { "type": "task_ended" } & TaskEnded | { "type": "check_tool", session: string, tool: string, } | { "type": "ask" } & Question | { "type": "answer", question: number, choice: string | null, };

export type Event = { "type": "reply", id: number, ok: unknown, error: string | null, } | { "type": "progress", request: number, text: string, truncation: Truncation | null, } | { "type": "wake", session: string, } | { "type": "rows", session: string, rows: Array<Row>, more: number, blocking: number, } | { "type": "warning", text: string, } | { "type": "toast", session: string, text: string, is_error: boolean, } | { "type": "question", id: number, question: Question, } | { "type": "question_closed", id: number, } | { "type": "start_task", task_id: JobId, request: number, session: string, agent: string, prompt: string, child_session: string | null, isolate: boolean, } | { "type": "send_to_task", task_id: JobId, child_session: string | null, prompt: string, } | { "type": "stop_task", task_id: JobId, child_session: string | null, };

export type Hello = { version: string, host: Host, 
/**
 * This client can put `question` events to a person.
 */
interactive: boolean, };

export type Notes = { 
/**
 * For the user: warnings, or what a cleanup stopped, spared and could not stop.
 */
notes: Array<string>, };

export type Open = { session: string, file?: string, 
/**
 * The project's folder, if the host trusts it. Its settings are read only then.
 */
project?: string, 
/**
 * The host's `PI_LANE_*` and `PBB_*` variables as they are now.
 */
identity?: { [key in string]: string }, 
/**
 * The host's tools, to check `blocked_tools_in_bg` against.
 */
tools?: Array<string>, };

export type Opened = { 
/**
 * For every `tend` that the plugin or a shell wrapper starts in this session. `run` adds them itself.
 */
variables: { [key in string]: string }, 
/**
 * Holds `tend` and `pbb`, for the PATH. `run` adds it itself.
 */
bin_folder: string | null, job_keys: JobKeys, task_keys: TaskKeys, notes: Array<string>, };

export type CloseReason = "quit" | "new" | "resume" | "fork" | "reload" | "clear" | "deleted";

/**
 * Who runs a command. Only a model's own call moves to the background by itself.
 */
export type Origin = "model" | "script" | "user";

export type Run = { session: string, origin: Origin, call_id?: string, command: string, prefix?: string, shell: string, cwd: string, env: { [key in string]: string }, background?: boolean, 
/**
 * Seconds.
 */
timeout?: number, };

/**
 * Present when the text is only the end of the output.
 */
export type Truncation = { by_lines: boolean, partial_line: boolean, total_lines: number, total_bytes: number, shown_lines: number, shown_bytes: number, log_path: string | null, log_error: string | null, };

export type RunResult = { 
/**
 * What the model reads.
 */
text: string, is_error: boolean, 
/**
 * The cleaned output alone.
 */
output: string, truncation: Truncation | null, 
/**
 * The output as it was written, up to 1 MiB; past that, its start and its end.
 */
raw: string | null, raw_truncated: boolean, 
/**
 * Null while the command goes on in the background.
 */
outcome: Outcome | null, exit_code: number | null, duration_ms: number, 
/**
 * The job that it became, or that holds what it left running.
 */
job_id: JobId | null, };

export type Delivery = { 
/**
 * Ascending, and never reused on this machine.
 */
notices: Array<number>, 
/**
 * What the model reads.
 */
text: string, wake: boolean, 
/**
 * What people see: one for each notice.
 */
cards: Array<Card>, };

/**
 * The field names are those of pi-background-bash's `details`.
 */
export type Card = { 
/**
 * Such as `↳ bg001 done.`
 */
heading: string, isError: boolean, isTask: boolean, jobId: JobId | null, 
/**
 * Safe to draw.
 */
command: string, outcome: Outcome | null, exitCode: number | null, toolCallId: string | null, startedAt: string | null, durationMs: number, body: string, cwd: string, sessionId: string, sessionKey: string, instanceId: string, globalJobId: string, pbbCursor: number, };

/**
 * One line of a widget or sidebar. Its texts are safe to draw.
 */
export type Row = { id: JobId, is_task: boolean, 
/**
 * `$ command`, or a task's `agent: description`.
 */
label: string, agent: string | null, status: string, running: boolean, background: boolean, started_at: Timestamp, 
/**
 * Null while it runs.
 */
duration_ms: number | null, child_session: string | null, };

export type TaskCall = { session: string, call_id?: string, agent: string, prompt: string, description?: string, cwd: string, 
/**
 * What the call asked for, which counts only where no rule applies.
 */
asked?: Mode, 
/**
 * A `task_bg` call: not routed, and answered with `{task_id, status}`.
 */
always_background: boolean, 
/**
 * A follow-up for this task, running or finished: its id or its child session's.
 */
follow_up?: string, 
/**
 * Run it in a git worktree of its own.
 */
isolate?: boolean, runner: RunnerCall, };

export type RunnerCall = { "kind": "plugin" } | { "kind": "native" } | { "kind": "child" } & ChildHost;

/**
 * A headless host to drive as a subagent.
 */
export type ChildHost = { host: Host, 
/**
 * The program and its first arguments, if not the host's usual name on the PATH.
 */
program?: Array<string>, 
/**
 * The whole environment, if not the caller's.
 */
env?: { [key in string]: string }, 
/**
 * The parent's model and thinking level, for an agent that names none.
 */
model?: string, thinking?: string, 
/**
 * The parent's active tools, which a child of the same host inherits at most. Without them
 * the child is read-only, unless the user's settings grant its agent more.
 */
parent_tools?: Array<string>, 
/**
 * The parent trusts the project, so the project's agent definitions may be used.
 */
trusted?: boolean, };

export type TaskResult = { 
/**
 * What the model reads.
 */
text: string, is_error: boolean, task_id: JobId, status: string, background: boolean, child_session: string | null, usage: TokenUsage | null, };

export type TaskEnded = { 
/**
 * The task's id, or its child session's.
 */
task_id: JobId, answer?: string, error?: string, 
/**
 * Someone stopped it in the host itself.
 */
aborted?: boolean, usage?: TokenUsage, denied?: Array<string>, };

export type Question = { session: string, title: string, 
/**
 * With none, the answer is free text.
 */
options: Array<string>, 
/**
 * The supervisor keeps the time and sends `question_closed`; this is for a countdown.
 */
timeout_ms: number | null, };

export type Host = "pi" | "opencode" | "claude" | "codex" | "mcp" | "shell";

/**
 * `bg001` for a command, `tsk_` and 12 letters or digits for a task. Unique in its session.
 */
export type JobId = string;

export type Outcome = "exit" | "timeout" | "abort" | "error" | "lost";

/**
 * Wall-clock time in milliseconds since 1970. For display and retention only: deadlines and
 * durations use the monotonic clock, which does not jump.
 */
export type Timestamp = number;

export type TokenUsage = { input_tokens: number, output_tokens: number, cache_read_tokens: number, cache_write_tokens: number, cost_usd: number | null, };

export type Mode = "background" | "foreground" | "ask";

/**
 * Keys in Pi, in its own notation. An empty string binds nothing.
 */
export type JobKeys = { 
/**
 * Moves the running commands to the background.
 */
background: string, };

/**
 * Keys in OpenCode, in its own notation. An empty string binds nothing.
 */
export type TaskKeys = { 
/**
 * Lists the background tasks.
 */
background_tasks: string, 
/**
 * Lists the foreground tasks.
 */
foreground_tasks: string, 
/**
 * Lists all tasks and jobs.
 */
all_tasks: string, 
/**
 * Opens the policy editor.
 */
policy_editor: string, };
