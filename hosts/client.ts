// A plugin's line to its supervisor. It runs under Node (Pi) and Bun (OpenCode).
//
// Nothing here throws into the host from a callback, and an idle client keeps no host alive.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import type { Socket } from "node:net";
import { fileURLToPath } from "node:url";
import type {
  CloseReason,
  Delivery,
  Event,
  Host,
  Notes,
  Open,
  Opened,
  Request,
  Row,
  RunResult,
  TaskResult,
} from "./protocol.ts";
import { VERSION } from "./protocol.ts";

type Replies = {
  hello: Notes;
  open: Opened;
  close: Notes;
  run: RunResult;
  background: number;
  take: Delivery | null;
  hold: boolean;
  task: TaskResult;
  check_tool: string | null;
  ask: string | null;
};
export type Reply<R extends Request> = R["type"] extends keyof Replies ? Replies[R["type"]] : null;
export type Variables = Opened["variables"];
export type Progress = Extract<Event, { type: "progress" }>;
export type Announcement = Exclude<Event, { type: "reply" | "progress" }>;

export type RequestOptions = {
  /** Sends `cancel`. The reply still comes, and says how the work ended. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** Gets the id by which events such as `start_task` name this request. */
  onSent?: (id: number) => void;
};

export type ClientOptions = {
  host: Host;
  interactive: boolean;
  onEvent: (event: Announcement) => void;
  /** `__attach` joins a supervisor that another client started. */
  args?: string[];
  env?: NodeJS.ProcessEnv;
};

/** No supervisor could be started. The request was never sent, so the host may serve it itself. */
export class Unavailable extends Error {}

/** The supervisor died with the request in hand. A command may have run, and must not run again. */
export class Interrupted extends Error {}

/** These wait for work. All others are answered at once, by a supervisor that is not stuck. */
const SLOW_REQUESTS: ReadonlySet<Request["type"]> = new Set(["run", "task", "hold", "ask", "close"]);
const STUCK_AFTER_MS = 30_000;
/** A supervisor that keeps dying sooner than this is restarted only when there is a request for it. */
const STEADY_AFTER_MS = 10_000;
const MOST_QUICK_DEATHS = 3;

export function findBinary(): string {
  const installed = fileURLToPath(new URL("bin/tend", import.meta.url));
  return process.env.TEND_BIN || (existsSync(installed) ? installed : "tend");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A row's age. Plugins work it out themselves, since it changes with no event. */
export function elapsed(row: Row): string {
  const seconds = Math.max(0, Math.floor((row.duration_ms ?? Date.now() - row.started_at) / 1000));
  const pair = (count: number, large: string, small: string): string =>
    `${Math.floor(count / 60)}${large}${String(count % 60).padStart(2, "0")}${small}`;
  if (seconds < 60) return `${seconds}s`;
  return seconds < 3600 ? pair(seconds, "m", "s") : pair(Math.floor(seconds / 60), "h", "m");
}

/** JSON can spell half a surrogate pair, but Rust's strings cannot hold one. */
function wellFormed(_key: string, value: unknown): unknown {
  return typeof value === "string" ? value.toWellFormed() : value;
}

type Waiter = RequestOptions & { resolve: (reply: unknown) => void; reject: (error: Error) => void };

/** One supervisor process, from its start to its death. */
class Connection {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #announce: (event: Announcement) => void;
  readonly #waiters = new Map<number, Waiter>();
  #lastId = 0;
  #unfinishedLine = "";
  #complaint = "";
  #death: Interrupted | undefined;

  constructor(options: ClientOptions, announce: (event: Announcement) => void, onDeath: () => void) {
    this.#announce = announce;
    // Its own process group keeps the terminal's Ctrl+C away from it.
    this.#child = spawn(findBinary(), options.args ?? ["__supervisor"], { detached: true, env: options.env });
    const die = (cause: string): void => {
      if (this.#death) return;
      this.#death = new Interrupted(`tend's supervisor stopped: ${this.#complaint.trim() || cause}`);
      for (const waiter of this.#waiters.values()) waiter.reject(this.#death);
      this.#waiters.clear();
      this.#child.stdin?.destroy();
      onDeath();
    };
    this.#child.on("error", (error) => die(error.message));
    // Not `close`, which waits for any process that has inherited one of the pipes.
    this.#child.on("exit", (code, signal) => setImmediate(die, signal ?? `exit code ${code}`));
    // A broken pipe means that it is dying, which `exit` reports.
    this.#child.stdin.on("error", () => {});
    this.#child.stdout.setEncoding("utf8").on("data", (text: string) => this.#read(text));
    this.#child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#complaint = (this.#complaint + text).slice(-2000);
    });
  }

  async request<R extends Request>(request: R, options: RequestOptions = {}): Promise<Reply<R>> {
    if (this.#death) throw this.#death;
    const id = ++this.#lastId;
    const reply = new Promise((resolve, reject) => this.#waiters.set(id, { ...options, resolve, reject }));
    // If the cancel fails, so does the request itself.
    const cancel = (): void => void this.request({ type: "cancel", request: id }).catch(() => {});
    const watchdog = SLOW_REQUESTS.has(request.type) ? undefined : setTimeout(() => this.kill(), STUCK_AFTER_MS);
    this.#holdHost();
    // The id comes first, so that even a message too long to be read can be refused.
    this.#child.stdin.write(`${JSON.stringify({ id, ...request }, wellFormed)}\n`);
    options.onSent?.(id);
    if (options.signal?.aborted) cancel();
    options.signal?.addEventListener("abort", cancel);
    try {
      return (await reply) as Reply<R>;
    } finally {
      clearTimeout(watchdog);
      options.signal?.removeEventListener("abort", cancel);
      this.#holdHost();
    }
  }

  kill(): void {
    this.#child.kill("SIGKILL");
  }

  /** The end of its input tells the supervisor to stop its jobs and exit. */
  end(): void {
    this.#child.stdin.end();
  }

  #holdHost(): void {
    const { stdin, stdout, stderr } = this.#child;
    // Bun's pipes lack these methods.
    for (const handle of [this.#child, stdin, stdout, stderr] as Partial<Pick<Socket, "ref" | "unref">>[]) {
      if (this.#waiters.size > 0) handle.ref?.();
      else handle.unref?.();
    }
  }

  #read(text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#unfinishedLine + lines[0];
    this.#unfinishedLine = lines.pop() ?? "";
    for (const line of lines) {
      try {
        this.#dispatch(JSON.parse(line) as Event);
      } catch (error) {
        this.#announce({ type: "warning", text: `tend could not handle a message: ${messageOf(error)}` });
      }
    }
  }

  #dispatch(event: Event): void {
    if (event.type === "progress") {
      this.#waiters.get(event.request)?.onProgress?.(event);
    } else if (event.type === "reply") {
      const waiter = this.#waiters.get(event.id);
      this.#waiters.delete(event.id);
      if (event.error == null) waiter?.resolve(event.ok);
      else waiter?.reject(new Error(event.error));
    } else {
      this.#announce(event);
    }
  }
}

/** Starts the supervisor on first use, and again, with its open sessions, whenever it dies. */
export class Client {
  readonly #options: ClientOptions;
  readonly #sessions = new Map<string, Open>();
  readonly #warnings = new Set<string>();
  #connection: Promise<Connection> | undefined;
  #quickDeaths = 0;

  constructor(options: ClientOptions) {
    this.#options = options;
  }

  async request<R extends Request>(request: R, options?: RequestOptions): Promise<Reply<R>> {
    return (await this.#connect()).request(request, options);
  }

  /** For a request whose failure needs no answer, because a new supervisor reads the store afresh. */
  tell(request: Request): void {
    this.request(request).catch(() => {});
  }

  async open(open: Open): Promise<Opened> {
    // Connecting comes first, so that it does not open this session as well.
    const opened = this.request({ type: "open", ...open });
    this.#sessions.set(open.session, open);
    const reply = await opened;
    for (const note of reply.notes) this.#warn(note);
    return reply;
  }

  /** Returns what the user should be told about the cleanup. */
  async close(session: string, reason: CloseReason): Promise<string[]> {
    try {
      return (await this.request({ type: "close", session, reason })).notes;
    } catch (error) {
      return error instanceof Unavailable ? [] : [messageOf(error)];
    } finally {
      this.#sessions.delete(session);
    }
  }

  /** Lets the supervisor go. A host that exits need not call this. */
  async end(): Promise<void> {
    this.#sessions.clear();
    const connection = this.#connection;
    this.#connection = undefined;
    (await connection?.catch(() => undefined))?.end();
  }

  #connect(): Promise<Connection> {
    if (this.#connection) return this.#connection;
    const startedAt = performance.now();
    const connection = this.#greet(() => {
      if (this.#connection !== connection) return;
      this.#connection = undefined;
      this.#quickDeaths = performance.now() - startedAt < STEADY_AFTER_MS ? this.#quickDeaths + 1 : 0;
      // Running jobs need a supervisor to report to, even while the agent is idle.
      if (this.#sessions.size > 0 && this.#quickDeaths <= MOST_QUICK_DEATHS) this.#connect();
    });
    this.#connection = connection;
    connection.catch((error: unknown) => {
      if (this.#connection === connection) this.#connection = undefined;
      this.#warn(`tend cannot run, so commands use the host's own shell and are not tracked. ${messageOf(error)}`);
    });
    return connection;
  }

  async #greet(onDeath: () => void): Promise<Connection> {
    const { host, interactive } = this.#options;
    const sessions = [...this.#sessions.values()];
    let connection: Connection | undefined;
    let greeted = false;
    try {
      connection = new Connection(
        this.#options,
        (event) => this.#announce(event),
        () => greeted && onDeath(),
      );
      const { notes } = await connection.request({ type: "hello", version: VERSION, host, interactive });
      for (const note of notes) this.#warn(note);
      for (const open of sessions) await connection.request({ type: "open", ...open });
      greeted = true;
      return connection;
    } catch (error) {
      connection?.kill();
      throw new Unavailable(messageOf(error));
    }
  }

  #warn(text: string): void {
    if (this.#warnings.has(text)) return;
    this.#warnings.add(text);
    this.#announce({ type: "warning", text });
  }

  #announce(event: Announcement): void {
    try {
      this.#options.onEvent(event);
    } catch (error) {
      // A second failure, while warning, has nowhere left to go.
      if (event.type !== "warning") this.#warn(`tend could not handle ${event.type}: ${messageOf(error)}`);
    }
  }
}
