// Keeps `opencode run` open while it is owed a result. It exits as soon as the agent rests.
//
// The last hook before that is the end of a text, so the wait is there. For a turn that ends with no
// text, a marker gets the model asked once more: OpenCode goes on while a reply holds a tool call.
import { isMainThread } from "node:worker_threads";
import type { AssistantMessage, Message, Part, ToolPart } from "@opencode-ai/sdk/v2";
import type { Row } from "../protocol.ts";
import { TEXTS } from "../texts.ts";
import type { Session } from "./session.ts";

export type Conversation = { info: Message; parts: Part[] }[];

const MARKER = "tend_hold";

const isMarker = (part: Part): boolean => part.type === "tool" && part.tool === MARKER;

export class HeadlessRun {
  readonly #sessionsWithWork = new Set<string>();
  readonly #latestReplies = new Map<string, string>();
  #marker: { session: Session; url: string } | undefined;
  #hasNudged = false;

  /** The TUI runs its server in a worker thread. */
  static detect(): HeadlessRun | undefined {
    const args = process.argv.slice(2);
    return isMainThread && args.includes("run") && !args.includes("--mini") ? new HeadlessRun() : undefined;
  }

  sawRows(session: string, rows: Row[]): void {
    if (rows.length > 0) this.#sessionsWithWork.add(session);
  }

  sawReply({ sessionID, id }: AssistantMessage): void {
    this.#latestReplies.set(sessionID, id);
  }

  async stepBegins(session: Session): Promise<void> {
    const messageID = this.#latestReplies.get(session.id);
    if (!messageID || !this.#sessionsWithWork.has(session.id) || (await session.info()).parentID) return;
    if (this.#hasNudged) return;
    const id = messageID.replace(/^msg/, "prt");
    const state = { status: "pending", input: {}, raw: "" } as const;
    const part: ToolPart = { id, sessionID: session.id, messageID, type: "tool", tool: MARKER, callID: id, state };
    this.#marker = { session, url: `/session/${session.id}/message/${messageID}/part/${id}` };
    await session.api.patch(this.#marker.url, part);
  }

  /** More may follow the text. But OpenCode starts a tool call without waiting for us, and that ends the wait. */
  async textEnded(session: Session): Promise<void> {
    if ((await session.info()).parentID) return;
    await this.removeMarker(session.id);
    if (!session.hasCalledTools && (await session.notices.next())) await session.notices.store(true);
  }

  async beforeRequest(conversation: Conversation): Promise<void> {
    const prompt = conversation.findLast(({ info }) => info.role === "user");
    const last = conversation.at(-1);
    if (!prompt || !last || !this.#sessionsWithWork.has(last.info.sessionID)) return;
    const wasMarked = last.parts.some(isMarker);
    // One can also be left from a run that was killed.
    for (const message of conversation) message.parts = message.parts.filter((part) => !isMarker(part));
    await this.removeMarker(last.info.sessionID);
    this.#hasNudged = wasMarked && !last.parts.some((part) => part.type === "tool");
    if (!this.#hasNudged) return;
    const { id, sessionID } = prompt.info;
    const text = TEXTS.runEndedSilently;
    conversation.push({ info: prompt.info, parts: [{ id: MARKER, sessionID, messageID: id, type: "text", text }] });
  }

  async removeMarker(session: string): Promise<void> {
    const marker = this.#marker;
    if (marker?.session.id !== session) return;
    this.#marker = undefined;
    await marker.session.api.delete(marker.url);
  }
}
