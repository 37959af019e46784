// What only a mod can do: the shell prefix, /task, the status line, prompt wake-ups and exact subagent
// events. The command hooks in hooks.json do the rest, and stand in where mods are blocked.
//
// Claude Code reads a mod's source to see what it uses, so `$` cannot leave this file and the names of
// variables are spelled out. It imports nothing from outside the plugin, hence the two links here.
import type { Engine, Next, On, Spawn, Spawned, TurnEnd } from "./api.ts";
import type { Delivery, Event, Notes, Opened, Request, TaskCall, TaskResult } from "./protocol.ts";
import { VERSION } from "./protocol.ts";
import { TEXTS } from "./texts.ts";

type Link = { token: unknown; session?: string; opened?: Promise<Opened> };
type Asked = Extract<Event, { type: "question" }>;
type Waiter = { resolve(reply: unknown): void; reject(error: Error): void };

const SLASH_TIMEOUT_MS = 600_000;

const waiters = new Map<number, Waiter>();
/** The subagents that run as tasks, and the session or subagent that started each. */
const agents = new Map<string, string>();
const questions = new Map<number, { title: string; closed: Promise<void>; close(): void }>();
/** The hooks that wait for a route. Only a question that a hook asks can be taken down again. */
const askers = new Set<(asked: Asked) => void>();
const warned = new Set<string>();
let link: Promise<Link> | undefined;
let lastId = 0;
let interactive = false;
let busy = false;
let wakeWaits = false;
let delivering = false;

export function register(on: On): void {
  on("session.start", async ($, e, next) => {
    interactive = e.isInteractive;
    await start($);
    return next(e);
  });

  on("command.run", { command: "task" }, ($, e) =>
    e.args.trim() === "" ? slash($, "list", "") : slash($, "task", e.args),
  );

  on("prompt.submit", async ($, e, next) => {
    let result: ReturnType<typeof next> | undefined;
    await deliver($, false, async (text) => {
      result = next({ ...e, context: [...(e.context ?? []), text] });
      return (await result).drop === undefined;
    });
    return result ?? next(e);
  });

  on("turn.start", (_$, e, next) => {
    if (e.agentId === undefined) busy = true;
    return next(e);
  });

  // Not every tool: a hook on a web fetch keeps it from moving to the background.
  on("tool.call", { tool: /^(Bash|Read|Edit|Write|Grep|Glob)$/ }, async ($, e, next) => {
    const result = await next(e);
    if (!wakeWaits || e.agentId !== undefined || result.deny !== undefined) return result;
    const context = [...(result.context ?? [])];
    await deliver($, false, async (text) => context.push(text) > 0);
    return context.length > 0 ? { ...result, context } : result;
  });

  on("turn.complete", async ($, e, next) => {
    if (e.agentId !== undefined) await reportEnd($, e.agentId, e);
    else {
      busy = false;
      void wake($);
    }
    return next(e);
  });

  on("agent.spawn", ($, e, next) => route($, e, next));

  on("tool.call", { tool: "Agent" }, async ($, e, next) => {
    if (interactive && e.subagent_type !== "fork") await allowForeground($);
    return next(e);
  });

  // Answering in the dialog's place is the only way to take down a question whose time is up.
  on("tool.call", { tool: "AskUserQuestion" }, (_$, e, next) => {
    const ours = [...questions.values()].find(({ title }) => title === e.questions?.[0]?.question);
    return ours ? Promise.race([next(e), ours.closed.then(() => ({ deny: "closed" }))]) : next(e);
  });

  on("tool.check", { agentId: /./ }, async ($, e, next) => {
    if (e.agentId === undefined || !agents.has(e.agentId)) return next(e);
    const reason = await ask<string | null>($, { type: "check_tool", session: e.agentId, tool: e.tool });
    return reason === null ? next(e) : { decision: "deny" as const, reason };
  });
}

function program($: Engine, name: string): string {
  return `${$.plugin.root}/../bin/${name}`;
}

async function start($: Engine): Promise<void> {
  const ours = program($, "tend-claude");
  const [installed, theirs, env] = await Promise.all([
    $.fs.exists(ours),
    $.env.get("CLAUDE_CODE_SHELL_PREFIX"),
    $.process.hookEnv(),
  ]);
  // A prefix that cannot start would take the shell away.
  if (!installed) return $.ui.log("the tend binary has gone; run `tend setup claude` again");
  if (!theirs?.endsWith("/tend-claude")) await $.env.set("TEND_CLAUDE_PREFIX", theirs);
  await Promise.all([
    $.env.set("CLAUDE_CODE_SHELL_PREFIX", ours),
    $.env.set("TEND_CLAUDE_MOD", env.CLAUDE_PID),
    $.command.register({ name: "task", description: TEXTS.commandTask, immediate: true }),
  ]);
  open($).catch((error) => warn($, error));
}

function warn($: Engine, error: unknown): void {
  const text = error instanceof Error ? error.message : String(error);
  if (!warned.has(text)) $.ui.log(text);
  warned.add(text);
}

async function connect($: Engine): Promise<Link> {
  const argv = [program($, "tend"), "__hook", "claude-attach"];
  const { token } = await $.process.open({ argv, env: await $.process.hookEnv() });
  const started: Link = { token };
  void listen($, started);
  const { notes } = await send<Notes>($, token, { type: "hello", version: VERSION, host: "claude", interactive });
  for (const note of notes) $.ui.log(note);
  return started;
}

/** The link to the supervisor, with the present session open: /clear changes it and tells no mod. */
async function open($: Engine): Promise<Opened & { token: unknown; session: string }> {
  link ??= connect($);
  const [current, session, project] = await Promise.all([link, $.session.id(), $.session.root()]);
  if (current.opened === undefined || current.session !== session) {
    current.session = session;
    $.ui.status(undefined);
    current.opened = send<Opened>($, current.token, { type: "open", session, project });
    for (const note of (await current.opened).notes) $.ui.log(note);
  }
  return { ...(await current.opened), token: current.token, session };
}

function send<T>($: Engine, token: unknown, request: Request): Promise<T> {
  const id = ++lastId;
  return new Promise<T>((resolve, reject) => {
    waiters.set(id, { resolve, reject });
    $.process.send({ token, text: `${JSON.stringify({ id, ...request })}\n` }).catch(reject);
  });
}

async function ask<T>($: Engine, request: Request): Promise<T> {
  return send($, (await open($)).token, request);
}

/** For a reply that may take long: a hook has ten seconds, not counting waits for a process. */
async function askPatiently<T>($: Engine, request: Request): Promise<T> {
  const argv = [program($, "tend"), "__hook", "claude-ask"];
  const output = { stdout: "", stderr: "" };
  for await (const piece of $.process.spawn({ argv, env: await $.process.hookEnv(), input: JSON.stringify(request) })) {
    output[piece.stream] += piece.text;
  }
  if (output.stdout === "") throw new Error(output.stderr);
  return JSON.parse(output.stdout);
}

async function listen($: Engine, current: Link): Promise<void> {
  const output = { stdout: "", stderr: "" };
  for (;;) {
    const piece = await $.process.read({ token: current.token }).catch(() => ({ exit: null }));
    if ("exit" in piece) break;
    output[piece.stream] += piece.text;
    const lines = output.stdout.split("\n");
    output.stdout = lines.pop() ?? "";
    for (const line of lines) handle($, JSON.parse(line)).catch((error) => warn($, error));
  }
  link = undefined;
  for (const waiter of waiters.values()) waiter.reject(new Error(output.stderr || "the supervisor has gone"));
  waiters.clear();
  // Only a supervisor that once worked is replaced at once; else the next request tries again.
  current.opened?.then(() => open($)).catch(() => {});
}

async function handle($: Engine, event: Event): Promise<void> {
  if ("session" in event && event.session !== (await $.session.id())) return;
  switch (event.type) {
    case "reply": {
      const waiter = waiters.get(event.id);
      waiters.delete(event.id);
      return event.error === null ? waiter?.resolve(event.ok) : waiter?.reject(new Error(event.error));
    }
    case "wake":
      wakeWaits = true;
      return wake($);
    case "rows": {
      const running = event.rows.filter((row) => row.running).map((row) => `${row.id} ${row.label}`);
      return $.ui.status([...running, ...(event.more > 0 ? [`+${event.more}`] : [])].join(" · ") || undefined);
    }
    case "warning":
      return $.ui.log(event.text);
    case "toast":
      return $.ui.toast(event.text);
    case "question": {
      const [asker] = askers;
      if (asker === undefined) return askUser($, event);
      askers.delete(asker);
      return asker(event);
    }
    case "question_closed":
      return questions.get(event.id)?.close();
    case "stop_task":
      if (event.child_session !== null) await $.tool.call({ tool: "TaskStop", task_id: event.child_session });
      return;
  }
}

async function askUser($: Engine, { id, question: { title, options } }: Asked): Promise<void> {
  let close = (): void => {};
  const closed = new Promise<void>((resolve) => {
    close = resolve;
  });
  questions.set(id, { title, closed, close });
  const choice = await $.ui.ask(title, options).catch(() => null);
  questions.delete(id);
  await ask($, { type: "answer", question: id, choice });
}

async function wake($: Engine): Promise<void> {
  if (busy || !wakeWaits) return;
  await deliver($, true, async (text) => (await $.prompt.submit({ text, wait: false })).drop === undefined);
}

/** Notices are confirmed only if `hand` says that Claude Code took them. */
async function deliver($: Engine, onlyWaking: boolean, hand: (text: string) => Promise<boolean>): Promise<void> {
  if (delivering) return;
  delivering = true;
  wakeWaits = false;
  try {
    const { session } = await open($);
    const delivery = await ask<Delivery | null>($, { type: "take", session, seen: [], only_waking: onlyWaking });
    if (delivery !== null && (await hand(delivery.text))) await ask($, { type: "confirm", notices: delivery.notices });
  } catch (error) {
    warn($, error);
  }
  delivering = false;
  void wake($);
}

async function slash($: Engine, verb: string, args: string): Promise<{ text: string; isTextDisplayOnly: true }> {
  const argv = [program($, "tend"), "__slash", verb, args];
  const { stdout, stderr } = await $.process.run(argv, { env: (await open($)).variables, timeoutMs: SLASH_TIMEOUT_MS });
  // Claude Code puts the plugin's name before the first line, which would shift a table's heading.
  const text = (stdout + stderr).trimEnd();
  return { text: text.includes("\n") ? `\n${text}` : text, isTextDisplayOnly: true };
}

/** In a terminal, every subagent runs in the background as long as fork subagents are on. */
async function allowForeground($: Engine): Promise<void> {
  if ((await $.env.get("CLAUDE_CODE_FORK_SUBAGENT")) !== undefined) return;
  const argv = [program($, "tend"), "__hook", "claude-forks"];
  const { stdout } = await $.process.run(argv, { env: await $.process.hookEnv() });
  if (stdout === "") return;
  await $.env.set("CLAUDE_CODE_FORK_SUBAGENT", "0");
  $.ui.log(stdout.trimEnd());
}

async function requestTask($: Engine, call: TaskCall): Promise<TaskResult> {
  let asker = (_asked: Asked): void => {};
  const asked = new Promise<Asked>((resolve) => {
    asker = resolve;
  });
  askers.add(asker);
  asked.then((question) => askUser($, question)).catch((error) => warn($, error));
  try {
    return await askPatiently($, { type: "task", ...call });
  } finally {
    askers.delete(asker);
  }
}

async function route($: Engine, spawn: Spawn, next: Next<"agent.spawn">): Promise<Spawned> {
  // Teammates and workflows have their own lives and limits, and no foreground.
  if (spawn.isTeammate || spawn.workflow) return next(spawn);
  if (spawn.resume && agents.has(spawn.resume.agentId)) return next(spawn);
  const { parentAgentId = "" } = spawn;
  const session = agents.has(parentAgentId) ? parentAgentId : (await open($)).session;
  const task = await requestTask($, {
    session,
    call_id: spawn.tool_use_id,
    agent: spawn.subagentType,
    prompt: spawn.prompt,
    description: spawn.description,
    cwd: await $.session.cwd(),
    asked: spawn.background ? "background" : "foreground",
    always_background: spawn.resume !== undefined && spawn.background,
    runner: { kind: "native" },
  });
  if (task.is_error) return { deny: task.text };
  let spawned: Spawned = {};
  try {
    spawned = await next(spawn.resume ? spawn : { ...spawn, background: task.background });
    return spawned;
  } finally {
    const { agentId, deny = "Claude Code did not start it" } = spawned;
    if (agentId === undefined) await ask($, { type: "task_ended", task_id: task.task_id, error: deny });
    else {
      agents.set(agentId, session);
      await ask($, { type: "task_started", task_id: task.task_id, child_session: agentId });
    }
  }
}

async function reportEnd($: Engine, agentId: string, { answer, reason, usage }: TurnEnd): Promise<void> {
  // One that waits for subagents of its own is resumed with their answers.
  const waits = reason === "answer" && [...agents.values()].includes(agentId);
  if (waits || !agents.delete(agentId)) return;
  await ask($, {
    type: "task_ended",
    task_id: agentId,
    answer,
    aborted: reason === "aborted",
    error: reason === "error" || reason === "refusal" ? answer || reason : undefined,
    usage: usage && {
      input_tokens: usage.input_tokens,
      output_tokens: usage.output_tokens,
      cache_read_tokens: usage.cache_read_input_tokens,
      cache_write_tokens: usage.cache_creation_input_tokens,
      cost_usd: null,
    },
  });
}
