// What the server plugin knows about one of OpenCode's sessions.
import type { Part, Session as SessionInfo, ToolPart, UserMessage } from "@opencode-ai/sdk/v2";
import type { Client } from "../client.ts";
import type { CloseReason, Opened } from "../protocol.ts";
import type { Api } from "./api.ts";
import { Notices } from "./notices.ts";

/** The fields of a prompt that decide who answers it. */
export type Voice = { agent?: string; model?: { providerID: string; modelID: string }; variant?: string };

export class Session {
  readonly id: string;
  readonly client: Client;
  readonly notices: Notices = new Notices(this);
  /** Replaced when OpenCode starts its plugins anew. */
  api: Api;
  /** The message whose agent, model and options the next request uses. */
  lastPrompt: UserMessage | undefined;
  busy = false;
  /** It is the child session of a task that is running. */
  isTask = false;
  /** The current step's tool calls that have not returned, with their arguments. */
  readonly calls = new Map<string, object>();
  hasCalledTools = false;
  /** The current step's tool calls as OpenCode last stored them. */
  readonly parts = new Map<string, ToolPart>();
  readonly #waitingForRest: (() => void)[] = [];
  #info: SessionInfo | undefined;
  #opened: Promise<Opened> | undefined;

  constructor(id: string, api: Api, client: Client) {
    this.id = id;
    this.api = api;
    this.client = client;
  }

  open(): Promise<Opened> {
    this.#opened ??= this.client.open({ session: this.id, project: this.api.directory }).catch((error: unknown) => {
      this.#opened = undefined;
      throw error;
    });
    return this.#opened;
  }

  /** Stops its jobs and tasks. Returns what the user should be told. */
  async close(reason: CloseReason): Promise<string[]> {
    if (!this.#opened) return [];
    this.#opened = undefined;
    return this.client.close(this.id, reason);
  }

  beginStep(): void {
    this.calls.clear();
    this.parts.clear();
    this.hasCalledTools = false;
  }

  setBusy(busy: boolean): void {
    this.busy = busy;
    if (busy) return;
    this.beginStep();
    for (const resume of this.#waitingForRest.splice(0)) resume();
  }

  async whenIdle(): Promise<void> {
    if (this.busy) await new Promise<void>((resolve) => this.#waitingForRest.push(resolve));
  }

  update(info: SessionInfo): void {
    this.#info = info;
  }

  async info(): Promise<SessionInfo> {
    this.#info ??= await this.api.get<SessionInfo>(`/session/${this.id}`);
    return this.#info;
  }

  sawPart(part: Part): void {
    this.notices.sawPart(part);
    if (part.type !== "tool") return;
    this.parts.set(part.callID, part);
    // No hook follows a call that fails.
    if (part.state.status === "error") this.calls.delete(part.callID);
  }

  /** OpenCode also reports old messages again, when it adds their summaries. */
  sawPrompt(message: UserMessage): void {
    if (!this.lastPrompt || message.time.created >= this.lastPrompt.time.created) this.lastPrompt = message;
  }

  /** A message that names no agent would switch the session to the default one, out of plan mode. */
  async voice(): Promise<Voice> {
    if (this.lastPrompt) {
      const { variant, ...model } = this.lastPrompt.model;
      return { agent: this.lastPrompt.agent, model, variant };
    }
    const { agent, model } = await this.info();
    const variant = model?.variant === "default" ? undefined : model?.variant;
    return { agent, model: model && { providerID: model.providerID, modelID: model.id }, variant };
  }

  /** Adds a message and, unless `noReply`, settles when the agent rests. */
  async say<T>(parts: object[], noReply: boolean): Promise<T> {
    return this.api.post<T>(`/session/${this.id}/message`, { ...(await this.voice()), noReply, parts });
  }
}
