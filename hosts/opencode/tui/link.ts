// The TUI's line to the supervisor that the server plugin started in the same process.
import type { TuiPluginApi } from "@opencode-ai/plugin/tui";
import { createSignal } from "solid-js";
import { type Announcement, Client } from "../../client.ts";
import type { Opened, Row, TaskKeys } from "../../protocol.ts";
import { type Output, runTend } from "../run.ts";

export type Work = { rows: Row[]; more: number; blocking: number };

const NO_WORK: Work = { rows: [], more: 0, blocking: 0 };

export class Link {
  readonly api: TuiPluginApi;
  readonly client: Client;
  readonly #work = createSignal<Record<string, Work>>({});
  readonly #keys = createSignal<TaskKeys>();
  readonly #opening = new Map<string, Promise<Opened>>();
  readonly #opened = new Map<string, Opened>();

  constructor(api: TuiPluginApi, onEvent: (event: Announcement) => void) {
    this.api = api;
    const receive = (event: Announcement): void => {
      if (event.type === "rows") this.#work[1]((all) => ({ ...all, [event.session]: event }));
      else onEvent(event);
    };
    // An inherited owner is that of an agent above this OpenCode.
    const env = { ...process.env, TEND_OWNER: undefined };
    this.client = new Client({ host: "opencode", interactive: true, args: ["__attach"], env, onEvent: receive });
  }

  /** The session on screen. */
  get session(): string | undefined {
    const route = this.api.route.current;
    return route.name === "session" ? (route.params?.sessionID as string | undefined) : undefined;
  }

  get keys(): TaskKeys | undefined {
    return this.#keys[0]();
  }

  work(session: string | undefined = this.session): Work {
    return (session && this.#work[0]()[session]) || NO_WORK;
  }

  /** False where the server runs elsewhere, as under `opencode attach`. */
  isOpen(session: string | undefined): session is string {
    return session !== undefined && this.#opened.has(session);
  }

  open(session: string): void {
    if (this.#opening.has(session)) return;
    const project = this.api.state.session.get(session)?.directory ?? this.api.state.path.directory;
    const opening = this.client.open({ session, project });
    this.#opening.set(session, opening);
    const remember = (opened: Opened): void => {
      this.#opened.set(session, opened);
      if (!this.keys) this.#keys[1](opened.task_keys);
    };
    opening.then(remember, () => this.#opening.delete(session));
  }

  /** Runs a verb of the `tend` command as the user, in the session on screen. */
  slash(verb: string, words: string): Promise<Output> {
    return this.run(["__slash", verb, words]);
  }

  run(args: string[]): Promise<Output> {
    return runTend(args, this.api.state.path.directory, this.#opened.get(this.session ?? "")?.variables);
  }

  toast({ ok, text }: Output): void {
    if (text) this.api.ui.toast({ message: text, variant: ok ? "info" : "error" });
  }
}
