// Carries events between OpenCode and the supervisor. A process has one, however many folders it serves.
import type { Event } from "@opencode-ai/sdk/v2";
import { type Announcement, Client, messageOf } from "../client.ts";
import type { Api } from "./api.ts";
import { HeadlessRun } from "./headless.ts";
import { Session } from "./session.ts";
import { Tasks } from "./tasks.ts";

export class Bridge {
  readonly run: HeadlessRun | undefined = HeadlessRun.detect();
  /** The folders that are being served. */
  readonly folders = new Map<string, Api>();
  readonly client: Client = new Client({
    host: "opencode",
    interactive: false,
    onEvent: (event) => this.#receive(event),
  });
  readonly tasks: Tasks = new Tasks(this.client, (id, api) => this.session(id, api));
  readonly #sessions = new Map<string, Session>();

  session(id: string, api: Api): Session {
    const session = this.#sessions.get(id) ?? new Session(id, api, this.client);
    this.#sessions.set(id, session);
    session.api = api;
    return session;
  }

  observe(event: Event, api: Api): void {
    const id = (event.properties as { sessionID?: string } | undefined)?.sessionID;
    if (!id) return;
    // Other events can come from a folder other than the session's, or after its deletion.
    const isLive = event.type === "session.created" || event.type === "session.status";
    const session = isLive && !this.#sessions.has(id) ? this.session(id, api) : this.#sessions.get(id);
    if (session) this.#observe(event, session);
  }

  /** Stops all jobs before `opencode run` exits, and names on stderr those that were cut short. */
  async quit(): Promise<void> {
    for (const session of this.#sessions.values()) await this.#close(session, "quit");
  }

  warn(message: string): void {
    if (this.run) return void process.stderr.write(`${message}\n`);
    for (const api of this.folders.values()) {
      const toast = { title: "tend", message, variant: "warning", duration: 10_000 };
      api.post("/tui/show-toast", toast).catch(() => {});
      api.post("/log", { service: "tend", level: "warn", message }).catch(() => {});
    }
  }

  #observe(event: Event, session: Session): void {
    const child = session.isTask ? this.tasks.childIn(session.id) : undefined;
    switch (event.type) {
      case "session.created":
      case "session.updated":
        session.update(event.properties.info);
        break;
      case "session.deleted":
        this.#sessions.delete(session.id);
        child?.stop();
        void this.#close(session, "deleted");
        break;
      case "session.compacted":
        this.client.tell({ type: "compacted", session: session.id });
        break;
      case "session.status":
        session.setBusy(event.properties.status.type !== "idle");
        if (session.busy) child?.abortIfStopped();
        else this.#wake(session);
        break;
      case "message.updated":
        if (event.properties.info.role === "user") session.sawPrompt(event.properties.info);
        else (child ?? this.run)?.sawReply(event.properties.info);
        break;
      case "message.part.updated":
        session.sawPart(event.properties.part);
        if (event.properties.part.type === "tool") this.tasks.sawCall(event.properties.part);
        break;
      case "permission.asked":
        child?.sawQuestion(event.properties);
        break;
      case "permission.replied":
        child?.sawAnswer(event.properties.requestID, event.properties.reply);
    }
  }

  #receive(event: Announcement): void {
    if (event.type === "warning") this.warn(event.text);
    else if (event.type === "wake") this.#wake(this.#sessions.get(event.session));
    else if (event.type === "rows") this.run?.sawRows(event.session, event.rows);
    else this.tasks.receive(event);
  }

  #wake(session: Session | undefined): void {
    if (!this.run) session?.notices.wakeIfIdle().catch((error: unknown) => this.warn(messageOf(error)));
  }

  async #close(session: Session, reason: "quit" | "deleted"): Promise<void> {
    for (const note of await session.close(reason)) this.warn(note);
  }
}
