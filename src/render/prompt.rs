//! What the plugins add to a host's prompt and menus. Every byte here is paid for in each request.

/// By name, as `hosts/texts.ts` exports them. Hosts want them before a supervisor can be asked.
pub const TEXTS: &[(&str, &str)] = &[
    (
        "bashDescription",
        "A slow command moves to the background by itself; its result comes later as a message.",
    ),
    ("bashCommand", "The command to run"),
    ("bashTimeout", "Milliseconds after which the command is ended, in the background too"),
    ("bashFolder", "The folder to run it in; use this instead of cd"),
    (
        "guidelineNotices",
        "That message is final, and wakes you. Never poll, sleep or rerun to wait for it: do other work or \
         end your turn.",
    ),
    ("bashBackground", "Return at once; the result comes later as a message."),
    (
        "bashInterrupted",
        "If the command was still running, it goes on as a job: check `tend list` before running it again.",
    ),
    ("bashTrimmed", "[This stored result was too long, so only its end is shown.]"),
    (
        "bashTaken",
        "tend is not running your commands, because {source} provides the `bash` tool. To let tend run them, \
         remove it with `pi remove {source}` and restart Pi.",
    ),
    (
        "guidelineResults",
        "A background_bash_result message is that command's final result, and wakes you. Never poll, sleep or \
         rerun to wait for it: do other work or end your turn.",
    ),
    (
        "guidelineJobs",
        "In bash: `tend list`, `tend tail ID [--new] [--grep RE]`, `tend wait ID`, `tend kill ID` (never pkill), \
         `tend restart ID`.",
    ),
    (
        "guidelineServers",
        "Start a server with `tend run --name N --ready-port P [--watch RE] -- CMD`: it returns once up (or use \
         --ready-line RE), and matching lines wake you. For prompts or a REPL: `tend run --tty -- CMD`, then \
         `tend send ID TEXT`.",
    ),
    (
        "taskDescription",
        "Delegate to a subagent. Policy may run it in the background; its answer then wakes you.",
    ),
    (
        "taskBgDescription",
        "Start a subagent in the background. Its answer wakes you; `tend wait|kill ID` work on it.",
    ),
    ("taskAgent", "general, or an agent the user defined"),
    ("taskPrompt", "The whole task"),
    ("taskTitle", "A few words"),
    ("taskFollowUp", "Send prompt to this earlier task"),
    ("taskWorktree", "Work in its own git worktree"),
    ("runEndedSilently", "End your turn with a line of text, so that this run stays open for any results."),
    ("taskAgentName", "The agent to use"),
    ("taskBackground", "Run it in the background, unless the user's policy decides otherwise"),
    ("taskMissing", "The argument {name} is required, as a string."),
    ("taskUnknownAgent", "There is no agent {agent}. Use one of: {agents}."),
    ("taskTooDeep", "Subagents may nest only {depth} deep here (subagent_depth in OpenCode's settings)."),
    ("taskApproval", "{agent} asks for {permission}"),
    ("commandTask", "Subagent tasks: list, show, logs, kill, move-bg, policy"),
    ("commandJobs", "Pick a job, read its log, stop it"),
    ("commandProcessGuard", "Cleanup: status, ps, doctor, cleanup-session"),
    ("commandGuard", "Show the guard's settings"),
    ("commandPluginPg", "Turn the guard on or off: enable, disable, status"),
    ("keyBackground", "Move running commands to the background"),
];

#[test]
fn the_typescript_texts_are_current() {
    let lines: String = TEXTS.iter().map(|(name, text)| format!("  {name}: {text:?},\n")).collect();
    let body = format!("export const TEXTS = {{\n{lines}}} as const;\n");
    crate::protocol::typescript::check_generated("texts.ts", &body);
}
