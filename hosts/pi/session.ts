// One Pi session's link to the supervisor.
//
// Pi's `pi` and `ctx` objects throw once their session has shut down, and from a callback that
// kills Pi. So callbacks go through a Session, and check `closed` after every wait.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Announcement, Client, type Reply, type RequestOptions, type Variables } from "../client.ts";
import type { CloseReason, Opened, Request } from "../protocol.ts";

type Shared = { client: Client; session?: Session; untold: string[] };
type Listener<T extends Announcement["type"]> = (event: Extract<Announcement, { type: T }>) => void;

/** Starting a process stalls Node for a moment, so that waits until Pi has drawn itself, or for first use. */
const OPEN_AFTER_MS = 200;

/** A reload resets every module, and the supervisor has to outlast it. */
const holder = globalThis as { tendForPi?: Shared };

function share(interactive: boolean): Shared {
  const onEvent = (event: Announcement): void => {
    const { session, untold } = holder.tendForPi as Shared;
    if (session) session.receive(event);
    else if (event.type === "warning") untold.push(event.text);
  };
  holder.tendForPi ??= { client: new Client({ host: "pi", interactive, onEvent }), untold: [] };
  return holder.tendForPi;
}

function signed(text: string): string {
  return text.startsWith("tend") ? text : `tend: ${text}`;
}

function identityVariables(): Variables {
  const names = Object.keys(process.env).filter((name) => /^(PI_LANE|PBB)_/.test(name));
  return Object.fromEntries(names.map((name) => [name, process.env[name] ?? ""]));
}

export class Session {
  readonly id: string;
  readonly ctx: ExtensionContext;
  readonly client: Client;
  /** Pi ends when the agent rests, so the agent cannot be woken later. */
  readonly isHeadless: boolean;
  /** Undefined until the supervisor has answered. */
  opened: Opened | undefined;
  closed = false;
  /** Calls that the agent waits for, and that could move to the background. */
  blockingCalls = 0;
  readonly #shared: Shared;
  readonly #tools: string[];
  readonly #listeners = new Set<(event: Announcement) => void>();
  readonly #openLater: NodeJS.Timeout;
  #opening: { identity: string; reply: Promise<Opened> } | undefined;

  constructor(ctx: ExtensionContext, tools: string[]) {
    this.id = ctx.sessionManager.getSessionId();
    this.ctx = ctx;
    this.isHeadless = !ctx.hasUI || (ctx.mode === "rpc" && Boolean(process.env.TEND_TASK));
    this.#tools = tools;
    this.#shared = share(ctx.hasUI);
    this.#shared.session = this;
    this.client = this.#shared.client;
    for (const text of this.#shared.untold.splice(0)) this.warn(text);
    this.on("warning", ({ text }) => this.warn(text));
    // The client reports a failure.
    this.#openLater = setTimeout(() => this.open().catch(() => {}), OPEN_AFTER_MS).unref();
  }

  /** Opens the session, and does so again if pi-lane has changed its identity since. */
  open(): Promise<Opened> {
    const identity = identityVariables();
    if (this.#opening?.identity === JSON.stringify(identity)) return this.#opening.reply;
    const reply = this.client.open({
      session: this.id,
      file: this.ctx.sessionManager.getSessionFile(),
      project: this.ctx.isProjectTrusted() ? this.ctx.cwd : undefined,
      identity,
      tools: this.#tools,
    });
    this.#opening = { identity: JSON.stringify(identity), reply };
    reply.then(
      (opened) => {
        this.opened = opened;
      },
      () => {
        this.#opening = undefined;
      },
    );
    return reply;
  }

  async request<R extends Request>(request: R, options?: RequestOptions): Promise<Reply<R>> {
    if (this.closed) throw new Error("The session has ended");
    const blocks = Number(request.type === "task" || ("origin" in request && request.origin === "model"));
    this.blockingCalls += blocks;
    try {
      await this.open();
      return await this.client.request(request, options);
    } finally {
      this.blockingCalls -= blocks;
    }
  }

  /** Returns a function that stops listening. */
  on<T extends Announcement["type"]>(type: T, listener: Listener<T>): () => void {
    const filtered = (event: Announcement): void => {
      if (event.type === type) listener(event as Extract<Announcement, { type: T }>);
    };
    this.#listeners.add(filtered);
    return () => this.#listeners.delete(filtered);
  }

  receive(event: Announcement): void {
    if ("session" in event && event.session !== this.id) return;
    for (const listener of this.#listeners) listener(event);
  }

  warn(text: string): void {
    this.show(signed(text), "warning");
  }

  show(text: string, level: "info" | "warning" | "error"): void {
    if (this.closed) return;
    if (this.ctx.hasUI) this.ctx.ui.notify(text, level);
    else process.stderr.write(`${text}\n`);
  }

  async close(reason: CloseReason): Promise<void> {
    this.closed = true;
    this.#shared.session = undefined;
    const { untold } = this.#shared;
    clearTimeout(this.#openLater);
    if (this.#opening) untold.push(...(await this.client.close(this.id, reason)));
    // Otherwise the next session shows them, as Pi is about to clear the screen.
    if (reason === "quit") for (const text of untold.splice(0)) process.stderr.write(`${signed(text)}\n`);
  }
}
