// The `task` and `task_bg` tools.
//
// OpenCode's built-in tool can go to the background only behind a launch flag, all of a session's
// tasks at once, and any Esc cancels them. So ours takes its place, and `rights.ts` repeats its checks.
import type { ToolDefinition as Tool, ToolContext, ToolResult } from "@opencode-ai/plugin";
import type { Config, ToolPart } from "@opencode-ai/sdk/v2";
import { type Announcement, type Client, Interrupted } from "../client.ts";
import type { TaskCall, TaskResult } from "../protocol.ts";
import { TEXTS } from "../texts.ts";
import type { ToolDefinition } from "./bash.ts";
import { Child, type FindSession, type Order, type Start } from "./child.ts";
import { authorize } from "./rights.ts";
import type { Session } from "./session.ts";

type Arguments = {
  subagent_type: string;
  prompt: string;
  description?: string;
  task_id?: string;
  background?: boolean;
  worktree?: boolean;
};

/** A tool call, from its permission check until its task starts or it returns, whichever is later. */
type Call = {
  order: Order;
  /** The supervisor names the request while it is open, and the task afterwards. */
  request?: number;
  taskId?: string;
  /** Follow-ups that came while the task was queued. */
  followUps: Order[];
  child?: Child;
  linking?: Promise<unknown>;
  returned?: boolean;
};

const text = (description: string): object => ({ type: "string", description });
const flag = (description: string): object => ({ type: "boolean", description });
const COMMON = {
  description: text(TEXTS.taskTitle),
  prompt: text(TEXTS.taskPrompt),
  subagent_type: text(TEXTS.taskAgentName),
  worktree: flag(TEXTS.taskWorktree),
};
const PARAMETERS: Record<string, { description: string; properties: object; required: string[] }> = {
  task: {
    description: TEXTS.taskDescription,
    properties: { ...COMMON, task_id: text(TEXTS.taskFollowUp), background: flag(TEXTS.taskBackground) },
    required: ["description", "prompt", "subagent_type"],
  },
  task_bg: { description: TEXTS.taskBgDescription, properties: COMMON, required: ["prompt", "subagent_type"] },
};

function taskCall(session: Session, call_id: string, input: Arguments, always_background: boolean): TaskCall {
  const mode = input.background ? "background" : "foreground";
  return {
    session: session.id,
    call_id,
    agent: input.subagent_type,
    prompt: input.prompt,
    description: input.description ?? undefined,
    cwd: session.api.directory,
    asked: typeof input.background === "boolean" ? mode : undefined,
    always_background,
    follow_up: input.task_id || undefined,
    isolate: input.worktree ?? undefined,
    runner: { kind: "plugin" },
  };
}

export class Tasks {
  readonly #client: Client;
  readonly #findSession: FindSession;
  readonly #calls = new Set<Call>();
  readonly #children = new Map<string, Child>();
  #builtInDescription = "";

  constructor(client: Client, findSession: FindSession) {
    this.#client = client;
    this.#findSession = findSession;
  }

  /** Their arguments come from `define`, as all those given here would be required. */
  tools(sessionOf: (id: string) => Session, config: () => Config): Record<string, Tool> {
    const tool = ([name, { description }]: [string, { description: string }]): [string, Tool] => {
      const execute = (input: unknown, context: ToolContext): Promise<ToolResult> =>
        this.#execute(sessionOf(context.sessionID), context, config(), input as Arguments, name === "task_bg");
      return [name, { description, args: {}, execute }];
    };
    return Object.fromEntries(Object.entries(PARAMETERS).map(tool));
  }

  /** The built-in comes through here first. Models keep its advice, and OpenCode adds the list of agents. */
  define(tool: string, definition: ToolDefinition): void {
    const ours = PARAMETERS[tool];
    if (!ours) return;
    if (definition.description !== ours.description) {
      this.#builtInDescription = `${definition.description}\n`;
      return;
    }
    if (tool === "task") definition.description = this.#builtInDescription + ours.description;
    definition.jsonSchema = { type: "object", properties: ours.properties, required: ours.required };
  }

  childIn(session: string): Child | undefined {
    return [...this.#children.values()].find((child) => child.session?.id === session);
  }

  receive(event: Announcement): void {
    if (event.type === "start_task") void this.#start(event);
    if (event.type === "stop_task") this.#stop(event.task_id);
    if (event.type === "send_to_task") this.#followUp(event.task_id, event.prompt);
  }

  sawCall(part: ToolPart): void {
    this.childIn(part.sessionID)?.sawCall(part);
    const call = this.#find(({ order }) => order.task.call_id === part.callID);
    if (call) this.#link(call);
  }

  async #execute(
    session: Session,
    context: ToolContext,
    config: Config,
    input: Arguments,
    isBg: boolean,
  ): Promise<ToolResult> {
    const missing = ["subagent_type", "prompt"].find((name) => typeof input[name as keyof Arguments] !== "string");
    if (missing) throw new Error(TEXTS.taskMissing.replace("{name}", missing));
    const grant = await authorize(session, context, config, input);
    const { agent } = grant;
    const voice = agent.model ? { model: agent.model } : await session.voice();
    const title = input.description ?? input.prompt.slice(0, 40);
    const task = taskCall(session, (context as ToolContext & { callID: string }).callID, input, isBg);
    const order = { ...grant, parent: session, title, task, voice: { ...voice, agent: agent.name } };
    const call: Call = { order, followUps: [] };
    const result = await this.#request(call, context.abort);
    if (result.is_error) throw new Error(result.text);
    const sessionId = isBg ? undefined : (result.child_session ?? (await call.child?.sessionSoon()));
    const metadata = { parentSessionId: session.id, sessionId, model: voice.model, background: result.background };
    return { title, output: result.text, metadata: { ...metadata, task_id: result.task_id, status: result.status } };
  }

  #find(matches: (call: Call) => boolean): Call | undefined {
    return [...this.#calls].findLast(matches);
  }

  async #request(call: Call, signal?: AbortSignal): Promise<TaskResult> {
    const onSent = (request: number): void => {
      call.request = request;
    };
    this.#calls.add(call);
    try {
      await call.order.parent.open();
      const result = await this.#client.request({ type: "task", ...call.order.task }, { signal, onSent });
      if (result.background && !result.is_error && !call.child) call.taskId = result.task_id;
      return result;
    } finally {
      call.returned = true;
      if (!call.taskId) this.#calls.delete(call);
      await call.linking;
    }
  }

  async #start(start: Start): Promise<void> {
    const { task_id } = start;
    const call = this.#find(({ request, taskId }) => (taskId ? taskId === task_id : request === start.request));
    if (!call) return this.#client.tell({ type: "task_ended", task_id, aborted: true });
    const child = new Child(start, [call.order, ...call.followUps], this.#findSession);
    call.child = child;
    if (call.returned) this.#calls.delete(call);
    this.#children.set(task_id, child);
    const ended = await child.run(() => this.#link(call));
    this.#children.delete(task_id);
    const report = { type: "task_ended", ...ended } as const;
    this.#client.request(report).catch((error: unknown) => {
      if (error instanceof Interrupted) this.#client.tell(report);
    });
    await child.close();
    if (!ended.aborted && !ended.error) for (const order of child.orders) this.#resume(order);
  }

  #followUp(task_id: string, prompt: string): void {
    const call = this.#find(({ order: { task } }) => task.follow_up !== undefined && task.prompt === prompt);
    if (!call) return;
    this.#calls.delete(call);
    const child = this.#children.get(task_id);
    const queued = this.#find(({ taskId }) => taskId === task_id);
    if (child) child.followUp(call.order);
    else if (queued) queued.followUps.push(call.order);
    else this.#resume(call.order);
  }

  /** For a follow-up that came just as its task ended. The model was promised an answer. */
  #resume(order: Order): void {
    const task = { ...order.task, always_background: true };
    // If the supervisor is gone, the client has told the user.
    this.#request({ order: { ...order, task }, followUps: [] }).catch(() => {});
  }

  #stop(task_id: string): void {
    const child = this.#children.get(task_id);
    const queued = this.#find(({ taskId }) => taskId === task_id);
    if (queued) this.#calls.delete(queued);
    if (child) child.stop();
    else this.#client.tell({ type: "task_ended", task_id, aborted: true });
  }

  /** OpenCode draws a running call as a live row once it names the child, and gives plugins no other way to. */
  #link(call: Call): void {
    const { order } = call;
    const childId = call.child?.session?.id;
    const part = order.parent.parts.get(order.task.call_id ?? "");
    if (!childId || call.returned || call.linking || part?.state.status !== "running") return;
    const metadata = { parentSessionId: part.sessionID, sessionId: childId, model: order.voice.model };
    const linked = { ...part, state: { ...part.state, title: order.title, metadata } };
    const url = `/session/${part.sessionID}/message/${part.messageID}/part/${part.id}`;
    // Without it the row only shows less.
    call.linking = order.parent.api.patch(url, linked).catch(() => {});
  }
}
