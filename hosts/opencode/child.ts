// One task, run as a child session.
import type { AssistantMessage, Part, PermissionRequest, Session as SessionInfo, ToolPart } from "@opencode-ai/sdk/v2";
import { type Announcement, messageOf } from "../client.ts";
import type { TaskCall, TaskEnded, TokenUsage } from "../protocol.ts";
import { TEXTS } from "../texts.ts";
import { type Api, describe } from "./api.ts";
import { promptParts } from "./mentions.ts";
import type { Grant } from "./rights.ts";
import { runTend } from "./run.ts";
import type { Session, Voice } from "./session.ts";

export type Start = Extract<Announcement, { type: "start_task" }>;
/** A tool call that has passed the permission check. */
export type Order = Grant & { parent: Session; title: string; task: TaskCall; voice: Voice };
export type FindSession = (id: string, api: Api) => Session;

type Reply = { info: AssistantMessage; parts: Part[] };
type Outcome = Pick<TaskEnded, "answer" | "error" | "aborted">;

/** The dialog can open while the user types, so a stray Enter must not approve. */
const ANSWERS = { Reject: "reject", "Allow once": "once" } as const;

function outcomeOf({ info, parts }: Reply): Outcome {
  if (info.error?.name === "MessageAbortedError") return { aborted: true };
  if (info.error) return { error: describe(info.error) };
  // A turn ends on a failed call only if its permission was refused.
  const failed = parts.findLast((part) => part.type === "tool" && part.state.status === "error") as
    | ToolPart
    | undefined;
  if (failed?.state.status === "error") return { error: failed.state.error };
  return { answer: parts.findLast((part) => part.type === "text")?.text ?? "" };
}

export class Child {
  session: Session | undefined;
  /** The prompts that the subagent has not had yet. */
  readonly orders: Order[];
  readonly #start: Start;
  readonly #first: Order;
  readonly #findSession: FindSession;
  readonly #replies = new Map<string, AssistantMessage>();
  readonly #asked = new Map<string, string>();
  readonly #denied: string[] = [];
  readonly #logged = new Set<string>();
  readonly #stopping = new AbortController();
  #opening: Promise<Session> | undefined;

  constructor(start: Start, orders: [Order, ...Order[]], findSession: FindSession) {
    this.#start = start;
    this.#first = orders[0];
    this.orders = orders;
    this.#findSession = findSession;
  }

  get #isStopped(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** The child session's id, unless that has to wait for a worktree. */
  async sessionSoon(): Promise<string | undefined> {
    // `run` reports a failure.
    return (await this.#opening?.catch(() => undefined))?.id;
  }

  /** Never fails: whatever happens is reported to the supervisor. */
  async run(onSession: () => void): Promise<TaskEnded> {
    let api = this.#first.parent.api;
    let outcome: Outcome;
    try {
      if (this.#start.isolate) api = api.in(await this.#worktree("create"));
      this.#opening = this.#openSession(api);
      const session = await this.#opening;
      onSession();
      outcome = await this.#converse(session);
    } catch (error) {
      outcome = { error: messageOf(error) };
    }
    if (api !== this.#first.parent.api) outcome = await this.#leaveWorktree(api, outcome);
    return { task_id: this.#start.task_id, ...outcome, usage: this.#usage(), denied: this.#denied };
  }

  /** Stops what the subagent has left running. */
  async close(): Promise<void> {
    if (!this.session) return;
    this.session.isTask = false;
    await this.session.close("quit");
  }

  /** The subagent gets it when its turn ends. */
  followUp(order: Order): void {
    this.orders.push(order);
    this.session?.notices.stopHolding();
  }

  stop(): void {
    this.#stopping.abort();
    this.session?.notices.stopHolding();
    this.abortIfStopped();
  }

  /** Also called when the session turns busy, as an abort just before that finds nothing to end. */
  abortIfStopped(): void {
    // This fails only if the session is gone.
    if (this.#isStopped) this.session?.api.post(`/session/${this.session.id}/abort`).catch(() => {});
  }

  sawReply(message: AssistantMessage): void {
    this.#replies.set(message.id, message);
  }

  sawCall({ callID, tool, state }: ToolPart): void {
    if ((state.status !== "completed" && state.status !== "error") || this.#logged.has(callID)) return;
    this.#logged.add(callID);
    const message = `${tool}: ${state.status === "completed" ? state.title : state.error}`;
    this.#first.parent.client.tell({ type: "task_progress", task_id: this.#start.task_id, message });
  }

  sawQuestion(request: PermissionRequest): void {
    const permission = `${request.permission} (${request.patterns.join(", ")})`.replace(/\p{Cc}/gu, " ");
    this.#asked.set(request.id, permission);
    // This fails only if the request has been withdrawn.
    if (this.#start.isolate) this.#relay(request.id, permission).catch(() => {});
  }

  sawAnswer(request: string, reply: string): void {
    const permission = this.#asked.get(request);
    if (permission && reply === "reject") this.#denied.push(permission);
  }

  /** OpenCode's clients answer only the requests of their own folder, and a worktree is another. */
  async #relay(request: string, permission: string): Promise<void> {
    const { parent, agent } = this.#first;
    const title = TEXTS.taskApproval.replace("{agent}", () => agent.name).replace("{permission}", () => permission);
    const question = { session: parent.id, title, options: Object.keys(ANSWERS), timeout_ms: null };
    const choice = await parent.client
      .request({ type: "ask", ...question }, { signal: this.#stopping.signal })
      .catch(() => null);
    const reply = ANSWERS[choice as keyof typeof ANSWERS] ?? "reject";
    await this.session?.api.post(`/permission/${request}/reply`, { reply });
  }

  async #openSession(api: Api): Promise<Session> {
    const { parent, agent, rules, title } = this.#first;
    const { task_id, child_session, isolate } = this.#start;
    const info = child_session
      ? await api.get<SessionInfo>(`/session/${child_session}`)
      : await api.post<SessionInfo>("/session", {
          parentID: parent.id,
          title: `${title} (@${agent.name} subagent)`,
          agent: agent.name,
          // A worktree lacks the project's uncommitted settings, so the agent's rules go along.
          permission: isolate ? [...agent.permission, ...rules] : rules,
        });
    const session = this.#findSession(info.id, api);
    session.update(info);
    session.isTask = true;
    this.session = session;
    await session.open().catch(() => {});
    parent.client.tell({ type: "task_started", task_id, child_session: info.id });
    return session;
  }

  /** A subagent that has started background work is not done until it has had the results. */
  async #converse(session: Session): Promise<Outcome> {
    let outcome: Outcome = {};
    while (!this.#isStopped && !outcome.error && !outcome.aborted) {
      const order = this.orders.shift();
      if (order) {
        const parts = await promptParts(order.task.prompt, session.api);
        outcome = outcomeOf(await session.api.post<Reply>(`/session/${session.id}/message`, { ...order.voice, parts }));
        continue;
      }
      const delivery = await session.notices.next();
      if (delivery) outcome = outcomeOf(await session.notices.answer<Reply>(delivery));
      else if (this.orders.length === 0) break;
    }
    return this.#isStopped ? { aborted: true } : outcome;
  }

  async #worktree(verb: "create" | "finish"): Promise<string> {
    const { parent } = this.#first;
    const { variables } = await parent.open();
    const { ok, text } = await runTend(["__worktree", verb, this.#start.task_id], parent.api.directory, variables);
    if (!ok) throw new Error(text);
    return text;
  }

  async #leaveWorktree(api: Api, outcome: Outcome): Promise<Outcome> {
    try {
      // Its jobs must not write to the folder while the changes are collected.
      await this.close();
      await api.post("/instance/dispose");
      await this.#worktree("finish");
      return outcome;
    } catch (error) {
      return { ...outcome, error: outcome.error ?? messageOf(error) };
    }
  }

  #usage(): TokenUsage {
    const sum = (of: (message: AssistantMessage) => number): number =>
      [...this.#replies.values()].reduce((total, message) => total + of(message), 0);
    return {
      input_tokens: sum(({ tokens }) => tokens.input),
      output_tokens: sum(({ tokens }) => tokens.output + tokens.reasoning),
      cache_read_tokens: sum(({ tokens }) => tokens.cache.read),
      cache_write_tokens: sum(({ tokens }) => tokens.cache.write),
      cost_usd: sum(({ cost }) => cost),
    };
  }
}
