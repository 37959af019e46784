// Puts the supervisor's notices into one session's conversation.
//
// A message added while the model is answering costs an extra request, and may repeat a result that
// the model is about to read for itself. So a busy session gets its notices between two steps.
import { randomBytes } from "node:crypto";
import type { Part, TextPartInput, UserMessage } from "@opencode-ai/sdk/v2";
import { Interrupted } from "../client.ts";
import type { Delivery } from "../protocol.ts";
import type { Session } from "./session.ts";

/** If another plugin refuses a message, nothing says so. Its notices are offered again after this long. */
const GIVE_UP_MS = 10_000;

function noticesIn(part: Part): number[] | undefined {
  return part.type === "text" ? (part.metadata?.tendNotices as number[] | undefined) : undefined;
}

/** The model reads a synthetic part, and people see an ignored one. */
function partsOf({ text, notices, cards }: Delivery): [TextPartInput, TextPartInput] {
  return [
    { type: "text", text, synthetic: true, metadata: { tendNotices: notices } },
    { type: "text", text: cards.map((card) => card.heading).join("\n"), ignored: true },
  ];
}

/** Sorts after `id`, and before any id that OpenCode makes later: the first 16 characters are its time. */
function partIdAfter(id: string): string {
  return `${id.slice(0, 16)}zzzz${randomBytes(5).toString("hex")}`;
}

export class Notices {
  readonly #session: Session;
  /** Settles when the last delivery is stored. Until then the supervisor would hand out the same notices. */
  #turn: Promise<unknown> = Promise.resolve();
  #release: (() => void) | undefined;
  #hold: AbortController | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Confirms notices once OpenCode has stored them. */
  sawPart(part: Part): void {
    const notices = this.#release && noticesIn(part);
    if (!notices) return;
    this.#session.client.tell({ type: "confirm", notices });
    this.#release?.();
  }

  async wakeIfIdle(): Promise<void> {
    const session = this.#session;
    const canWake = async (): Promise<boolean> => {
      const { parentID, revert } = await session.info();
      // Nobody would read a subagent's reply, and any message makes an undo final.
      return !session.busy && !parentID && !revert;
    };
    if (!session.lastPrompt || !(await canWake())) return;
    await this.#deliver(true, (delivery) => session.say(partsOf(delivery), false), canWake);
  }

  /** Adds waiting notices to a message that is about to be stored. */
  async withPrompt(message: UserMessage, parts: Part[]): Promise<void> {
    if (parts.some(noticesIn)) {
      const { system, format, tools } = this.#session.lastPrompt ?? message;
      Object.assign(message, { system, format, tools });
      return;
    }
    const last = parts.at(-1);
    if (!last || parts.every((part) => part.type === "text" && part.ignored)) return;
    await new Promise<void>((resolve) => {
      const attach = (delivery: Delivery): Promise<never> => {
        const [part] = partsOf(delivery);
        parts.push({ ...part, id: partIdAfter(last.id), sessionID: message.sessionID, messageID: message.id });
        resolve();
        return new Promise(() => {});
      };
      void this.#deliver(false, attach).then(() => resolve());
    });
  }

  /** Stores waiting notices for the next request. Returns whether there were any. */
  store(onlyWaking: boolean): Promise<boolean> {
    return this.#deliver(onlyWaking, (delivery) => this.#session.say(partsOf(delivery), true));
  }

  /** Waits for the next notice that wakes. Null if nothing is left to wait for, or after `stopHolding`. */
  async next(): Promise<Delivery | null> {
    const { client, id } = this.#session;
    this.#hold = new AbortController();
    const { signal } = this.#hold;
    // A supervisor that died is replaced, and the new one knows the same jobs.
    const hold = (): Promise<boolean> =>
      client.request({ type: "hold", session: id }, { signal }).catch((error: unknown) => error instanceof Interrupted);
    while ((await hold()) && !signal.aborted) {
      const delivery = await this.#take(true);
      if (delivery) return delivery;
    }
    return null;
  }

  stopHolding(): void {
    this.#hold?.abort();
  }

  /** Has the agent answer a delivery from `next`, and returns its last message. */
  answer<T>(delivery: Delivery): Promise<T> {
    const reply = this.#session.say<T>(partsOf(delivery), false);
    this.#turn = this.#untilStored(reply);
    return reply;
  }

  #deliver(
    onlyWaking: boolean,
    send: (delivery: Delivery) => Promise<unknown>,
    stillWanted: () => Promise<boolean> = async () => true,
  ): Promise<boolean> {
    const delivered = this.#turn.then(async () => {
      const delivery = await this.#take(onlyWaking);
      if (!delivery || !(await stillWanted())) return false;
      await this.#untilStored(send(delivery));
      return true;
    });
    this.#turn = delivered;
    return delivered;
  }

  async #untilStored(sending: Promise<unknown>): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, GIVE_UP_MS).unref();
    this.#release = resolve;
    // After a failure the notices are still in the inbox, for the next step or prompt.
    sending.catch(() => resolve());
    await promise;
    clearTimeout(timer);
    this.#release = undefined;
  }

  async #take(only_waking: boolean): Promise<Delivery | null> {
    const { client, id } = this.#session;
    try {
      await this.#session.open();
      return await client.request({ type: "take", session: id, seen: [], only_waking });
    } catch {
      // The client has told the user, and the notices stay in the inbox.
      return null;
    }
  }
}
