import { EventEmitter, once } from "node:events";
import { inspect } from "node:util";

/** Only a failing test waits this long, so it can allow for a very busy machine. */
const PATIENCE_MS = Number(process.env.TEND_TEST_PATIENCE_MS ?? 90_000);

/** Waits for `promise`, and fails with `what` instead of hanging. */
export async function within<T>(promise: Promise<T>, what: string | (() => string)): Promise<T> {
  const failure = new Error();
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      failure.message = `gave up waiting for ${typeof what === "string" ? what : what()}`;
      reject(failure);
    }, PATIENCE_MS);
  });
  try {
    return await Promise.race([promise, expiry]);
  } finally {
    clearTimeout(timer);
  }
}

/** A record of events that can be awaited, so that none is missed by subscribing late. */
export class Feed<T> {
  readonly items: T[] = [];
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #closedBecause: string | undefined;

  push(item: T): void {
    this.items.push(item);
    this.#changes.emit("change");
  }

  /** Makes waits for events that can no longer come fail at once. */
  close(reason: string): void {
    this.#closedBecause = reason;
    this.#changes.emit("change");
  }

  /** The first event from index `from` on that `matches`. */
  until(matches: (item: T) => unknown, from = 0): Promise<T> {
    const search = async (): Promise<T> => {
      for (let index = from; ; index++) {
        while (index >= this.items.length) {
          if (this.#closedBecause) throw new Error(`${this.#closedBecause}, before ${matches}`);
          await once(this.#changes, "change");
        }
        if (matches(this.items[index])) return this.items[index];
      }
    };
    return within(search(), () => `${matches}; last: ${inspect(this.items.at(-1), { depth: 2 }).slice(-3000)}`);
  }
}
