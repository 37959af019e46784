// Puts the supervisor's notices into the conversation.
//
// Pi's own message queues are of no use: Esc empties them, and each message costs a model request.
// So a notice stays in the supervisor's inbox until it is seen among the session's entries.
import type { BoundaryResult, BoundaryState, ExtensionAPI, SessionEntry } from "@earendil-works/pi-coding-agent";
import { Interrupted } from "../client.ts";
import type { Card, Delivery } from "../protocol.ts";
import type { Session } from "./session.ts";

export const NOTICE_TYPE = "background_bash_result";

/** A supervisor that dies at every hold must not keep Pi for ever. */
const MOST_EMPTY_HOLDS = 10;

/** The first card's fields stand at the top, where readers of pi-background-bash's messages look. */
export type NoticeDetails = Card & { notices?: number[]; moreCards?: Card[] };
type Message = { customType: string; content: string; display: boolean; details: Partial<NoticeDetails> };

function storedNotices(entry: SessionEntry): number[] | undefined {
  if (entry.type !== "custom_message" || entry.customType !== NOTICE_TYPE) return undefined;
  return (entry.details as NoticeDetails | undefined)?.notices;
}

export class Notices {
  readonly #pi: ExtensionAPI;
  readonly #session: Session;
  #confirmed: number[] | undefined;
  #hasOffered = false;
  /** A run has been asked for, and Pi may still call itself idle. */
  #waking = false;
  #holding: AbortController | undefined;

  constructor(pi: ExtensionAPI, session: Session) {
    this.#pi = pi;
    this.#session = session;
    session.on("wake", () => this.wakeIfIdle());
  }

  /** A busy agent gets its notices from `atBoundary`, and a headless one from `hold`. */
  wakeIfIdle(): void {
    const { ctx, isHeadless } = this.#session;
    const canWake = (): boolean => !this.#session.closed && !this.#waking && !isHeadless && ctx.isIdle();
    if (!canWake()) return;
    void this.#take(true).then((delivery) => {
      if (!delivery || !canWake()) return;
      this.#waking = true;
      this.#pi.sendMessage(this.#offer(delivery), { triggerTurn: true });
    });
  }

  runStarted(): void {
    this.#waking = false;
  }

  async withPrompt(): Promise<{ message: Message } | undefined> {
    const delivery = await this.#take(false);
    return delivery ? { message: this.#offer(delivery) } : undefined;
  }

  /** Quiet notices go only where the model is about to be asked anyway. */
  async atBoundary(state: BoundaryState, moreToCome: boolean): Promise<BoundaryResult | undefined> {
    if (state.outcome !== "completed") return undefined;
    const delivery = await this.#take(!moreToCome);
    if (!delivery) return undefined;
    const entry = { type: "custom_message", ...this.#offer(delivery) } as const;
    return { entries: [...state.entries, entry], continue: state.continue || delivery.wake };
  }

  /** Keeps a headless Pi from exiting while it is owed a result. */
  async hold(state: BoundaryState): Promise<BoundaryResult | undefined> {
    const session = this.#session;
    const goesOn = state.continue || state.context.pendingMessages.length > 0;
    if (!session.isHeadless || state.outcome !== "completed" || goesOn) return undefined;
    this.confirm();
    this.#holding = new AbortController();
    const { signal } = this.#holding;
    for (let tries = 0; tries < MOST_EMPTY_HOLDS && !signal.aborted; tries++) {
      // A supervisor that died is replaced, and the new one knows the same jobs.
      const isOwed = await session
        .request({ type: "hold", session: session.id }, { signal })
        .catch((error: unknown) => error instanceof Interrupted);
      const result = isOwed ? await this.atBoundary(state, false) : undefined;
      if (result || !isOwed) return result;
    }
    return undefined;
  }

  /** Lets a subagent take a follow-up while it waits for a job. */
  releaseHold(): void {
    this.#holding?.abort();
  }

  confirm(): void {
    const notices = this.#hasOffered ? this.#seen() : [];
    if (notices.length > 0) this.#session.client.tell({ type: "confirm", notices });
  }

  /** Each take confirms the message before it, so only the newest can be unconfirmed, even after a crash. */
  #seen(): number[] {
    if (this.#session.closed) return [];
    const newest = this.#session.ctx.sessionManager.getEntries().findLast(storedNotices);
    const notices = newest && storedNotices(newest);
    return notices && notices !== this.#confirmed ? notices : [];
  }

  async #take(only_waking: boolean): Promise<Delivery | null> {
    const session = this.#session;
    const seen = this.#seen();
    try {
      const delivery = await session.request({ type: "take", session: session.id, seen, only_waking });
      if (seen.length > 0) this.#confirmed = seen;
      return session.closed ? null : delivery;
    } catch {
      // The notices stay in the inbox for the next take.
      return null;
    }
  }

  #offer({ text, notices, cards: [first, ...moreCards] }: Delivery): Message {
    this.#hasOffered = true;
    return { customType: NOTICE_TYPE, content: text, display: true, details: { ...first, notices, moreCards } };
  }
}
