// tend's extension for Pi. It translates between Pi's events and the supervisor's messages.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { TEXTS } from "../texts.ts";
import { registerBash, trimOversizedResults, userOperations } from "./bash.ts";
import { showVerb } from "./commands.ts";
import { listenForBackgroundKey, type Rows, renderCards, showRunningJobs } from "./display.ts";
import { NOTICE_TYPE, Notices } from "./notices.ts";
import { Session } from "./session.ts";
import { answerQuestions, checkTool, registerTask } from "./tasks.ts";

type Live = { session: Session; notices: Notices; rows: Rows; hasShell: boolean };

const COMMANDS = {
  jobs: TEXTS.commandJobs,
  task: TEXTS.commandTask,
  "process-guard": TEXTS.commandProcessGuard,
  guard: TEXTS.commandGuard,
  "plugin:pg": TEXTS.commandPluginPg,
};

/** Two copies can be loaded: one by `tend pi`, and one installed as a package. */
function isFirstCopy(pi: ExtensionAPI): boolean {
  const roll = { answered: false };
  pi.events.emit("tend:roll-call", roll);
  pi.events.on("tend:roll-call", (later) => Object.assign(later as object, { answered: true }));
  return !roll.answered;
}

/**
 * Tools are registered here, where their owners are known, since a clash at load time stops Pi.
 * Another extension's `bash` may be a sandbox, so it is never replaced.
 */
function start(pi: ExtensionAPI, ctx: ExtensionContext): Live {
  const owners = new Map(pi.getAllTools().map((tool) => [tool.name, tool.sourceInfo]));
  const session = new Session(ctx, [...new Set([...owners.keys(), "task", "task_bg"])]);
  const shell = owners.get("bash");
  const hasShell = !shell || shell.source === "builtin";
  if (hasShell) registerBash(pi, session);
  else
    session.show(
      TEXTS.bashTaken.replaceAll("{source}", () => shell.source),
      "warning",
    );
  for (const name of ["task", "task_bg"] as const) {
    if (!owners.has(name)) registerTask(pi, session, name);
  }
  const rows = showRunningJobs(session);
  listenForBackgroundKey(session);
  answerQuestions(session);
  return { session, notices: new Notices(pi, session), rows, hasShell };
}

function deliverNotices(pi: ExtensionAPI, live: () => Live | undefined): void {
  // Pi is not idle until the handlers of these events have returned.
  const wakeAfterwards = (): void => void setImmediate(() => live()?.notices.wakeIfIdle());
  pi.on("before_agent_start", (event) => (event.messageType === "user" ? live()?.notices.withPrompt() : undefined));
  pi.on("agent_start", () => live()?.notices.runStarted());
  pi.on("turn_end", (event) => live()?.notices.atBoundary(event, event.toolResults.length > 0));
  pi.on("agent_before_settle", (event) => live()?.notices.hold(event));
  pi.on("input", () => live()?.notices.releaseHold());
  pi.on("agent_settled", ({ aborted }) => {
    live()?.notices.confirm();
    // After Esc, what is waiting goes with the user's next prompt.
    if (!aborted) wakeAfterwards();
  });
  pi.on("session_compact", () => {
    const session = live()?.session;
    session?.client.tell({ type: "compacted", session: session.id });
    wakeAfterwards();
  });
  pi.on("session_compact_failed", wakeAfterwards);
  pi.on("session_tree", wakeAfterwards);
  pi.registerMessageRenderer(NOTICE_TYPE, renderCards);
}

function registerCommands(pi: ExtensionAPI, live: () => Live | undefined): void {
  for (const [name, description] of Object.entries(COMMANDS)) {
    const handler = async (args: string, ctx: ExtensionContext): Promise<void> => {
      const now = live();
      if (!now) return;
      if (name !== "jobs") await showVerb(now.session, [name, args]);
      else if (ctx.mode !== "tui") await showVerb(now.session, ["list"]);
      else await (await import("./panel.ts")).openPanel(now.session, now.rows);
    };
    pi.registerCommand(name, { description, handler });
  }
}

export default function tend(pi: ExtensionAPI): void {
  if (!isFirstCopy(pi)) return;
  let live: Live | undefined;
  pi.on("session_start", (_event, ctx) => {
    live ??= start(pi, ctx);
  });
  pi.on("session_shutdown", async ({ reason }) => {
    const ending = live;
    live = undefined;
    ending?.notices.confirm();
    await ending?.session.close(reason);
  });
  pi.on("user_bash", ({ command }) =>
    live?.hasShell ? { operations: userOperations(pi, live.session, command) } : undefined,
  );
  if (process.env.TEND_TASK) pi.on("tool_call", ({ toolName }) => live && checkTool(live.session, toolName));
  pi.on("context", trimOversizedResults);
  deliverNotices(pi, () => live);
  registerCommands(pi, () => live);
}
