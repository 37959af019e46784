// Drives the pinned OpenCode: as a server, as `opencode run`, and in a terminal.
import { execFileSync } from "node:child_process";
import { mkdirSync, readlinkSync } from "node:fs";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type { Box, Launch } from "../support/box.ts";
import { Feed } from "../support/feed.ts";
import type { Call, ModelRequest, Script, Step } from "../support/model.ts";
import { bindPort, type Ended, type Program, procFile } from "../support/processes.ts";
import { Terminal } from "../support/terminal.ts";

export const SETTINGS = "~/.config/opencode/opencode.json";
export const TEND_SETTINGS = "~/.config/tend/config.jsonc";
const GUARDED = ["tend", "opencode"];

export const bash = (command: string, more: object = {}): Call => ({ tool: "bash", input: { command, ...more } });

/** A call that has a subagent play `script`. */
export function task(script: Script, more: object = {}, tool = "task"): Call {
  return { tool, input: { description: "Play a part", prompt: script.prompt, subagent_type: "general", ...more } };
}

export const taskBg = (script: Script, more: object = {}): Call => task(script, more, "task_bg");

/** A subagent that answers when the test lets it. */
export function held(box: Box, answer = "held answer"): Script & { release(): void } {
  const { promise, resolve } = Promise.withResolvers<string>();
  return Object.assign(
    box.model.script(() => promise),
    { release: () => resolve(answer) },
  );
}

export function git(box: Box, ...args: string[]): string {
  const author = ["-c", "user.name=t", "-c", "user.email=t@example.com"];
  return execFileSync("git", [...author, ...args], { cwd: box.project, env: box.env, encoding: "utf8" });
}

export function makeRepository(box: Box): void {
  box.write("notes.txt", "first\n");
  git(box, "init", "-qb", "main");
  git(box, "add", ".");
  git(box, "commit", "-qm", "Start");
}

/** Points OpenCode at the box's model, as `scripted/first` (the default) and `scripted/second`. */
export function configureOpenCode(box: Box, settings: object = {}): void {
  const model = { limit: { context: 1_000_000, output: 1000 }, variants: { deep: {} } };
  const options = { baseURL: `${box.model.url}/v1`, apiKey: "none" };
  const scripted = { npm: "@ai-sdk/anthropic", options, models: { first: model, second: model } };
  box.write(SETTINGS, {
    $schema: "https://opencode.ai/config.json",
    provider: { scripted },
    enabled_providers: ["scripted"],
    model: "scripted/first",
    small_model: "scripted/first",
    snapshot: false,
    ...settings,
  });
  // Otherwise OpenCode installs its plugin library from the network before it loads any plugin.
  mkdirSync(box.path("~/.config/opencode/node_modules"), { recursive: true });
  const packages = { "": { dependencies: { "@opencode-ai/plugin": "*" } } };
  box.write("~/.config/opencode/package-lock.json", { packages });
  for (const name of ["MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"]) {
    box.env[`OPENCODE_DISABLE_${name}`] = "1";
  }
}

export function runOpenCode(box: Box, script: Script, program = GUARDED): Promise<Ended> {
  return box.run([...program, "run"], { input: script.prompt });
}

export async function terminalOpenCode(box: Box, launch: Launch & { program?: string[] } = {}): Promise<Terminal> {
  const terminal = await Terminal.open(box, launch.program ?? GUARDED, { columns: 140, rows: 40, ...launch });
  await terminal.shows(/Build · first/);
  return terminal;
}

/** Follows first children down from a launcher until it comes to OpenCode itself. */
export function hostProcess(box: Box, launcher: number): number {
  if (readlinkSync(`/proc/${launcher}/exe`) !== box.tend) return launcher;
  return hostProcess(box, Number.parseInt(procFile(launcher, `task/${launcher}/children`), 10));
}

export class Server {
  readonly box: Box;
  readonly program: Program;
  readonly events = new Feed<any>();
  readonly #url: string;

  static async start(box: Box, { program = GUARDED, ...launch }: Launch & { program?: string[] } = {}) {
    const port = await bindPort();
    const server = new Server(box, box.start([...program, "serve", "--port", String(port)], launch), port);
    await server.program.lines.until((line) => line.includes("listening"));
    await server.#subscribe();
    return server;
  }

  private constructor(box: Box, program: Program, port: number) {
    this.box = box;
    this.program = program;
    this.#url = `http://127.0.0.1:${port}`;
  }

  async #subscribe(): Promise<void> {
    const { body } = await fetch(`${this.#url}/global/event`);
    createInterface({ input: Readable.fromWeb(body as any) })
      .on("line", (line) => line.startsWith("data:") && this.events.push(JSON.parse(line.slice(5)).payload))
      .on("error", () => this.events.close(`OpenCode ended: ${this.program.stderr}`));
    await this.events.until(() => true);
  }

  async request(method: string, path: string, body?: object): Promise<any> {
    const headers = { "content-type": "application/json" };
    const response = await fetch(this.#url + path, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return text && JSON.parse(text);
  }

  /** The properties of the first event of this type that matches. */
  async event(type: string, matches: (properties: any) => unknown, from = 0): Promise<any> {
    return (await this.events.until((event) => event.type === type && matches(event.properties), from)).properties;
  }

  async session(fields: object = {}): Promise<Session> {
    return new Session(this, (await this.request("POST", "/session", { title: "A test", ...fields })).id);
  }

  resume(id: string): Session {
    return new Session(this, id);
  }

  pid(): number {
    return hostProcess(this.box, this.program.child.pid as number);
  }
}

export class Session {
  readonly server: Server;
  readonly id: string;
  /** The agent and model of the next prompts. */
  voice: object = {};

  constructor(server: Server, id: string) {
    this.server = server;
    this.id = id;
  }

  request(method: string, path = "", body?: object): Promise<any> {
    return this.server.request(method, `/session/${this.id}${path}`, body);
  }

  /** Starts a script and returns while it plays. */
  async begin(...steps: Step[]): Promise<Script> {
    const script = this.server.box.model.script(...steps);
    await this.request("POST", "/prompt_async", { ...this.voice, parts: [{ type: "text", text: script.prompt }] });
    await script.request(0);
    return script;
  }

  /** Plays a script until the agent rests. */
  async play(...steps: Step[]): Promise<Script> {
    const script = this.server.box.model.script(...steps);
    await this.request("POST", "/message", { ...this.voice, parts: [{ type: "text", text: script.prompt }] });
    return script;
  }

  /** Has the model make one call, and returns the result as the model reads it. */
  async call(call: Call): Promise<ModelRequest["results"][number]> {
    return (await (await this.play(call)).request(1)).results[0];
  }

  async idle(): Promise<void> {
    const seen = this.server.events.items.length;
    if (!(await this.server.request("GET", "/session/status"))[this.id]) return;
    await this.server.event("session.idle", ({ sessionID }) => sessionID === this.id, seen);
  }

  /** Runs `/task` and returns what it shows. */
  async slash(words: string): Promise<string> {
    const seen = this.server.events.items.length;
    // The plugin keeps the command from the model by failing it.
    await this.request("POST", "/command", { command: "task", arguments: words }).catch(() => {});
    const isAnswer = ({ part }: any) => part.sessionID === this.id && part.ignored && !part.text.startsWith("↳");
    return (await this.server.event("message.part.updated", isAnswer, seen)).part.text;
  }

  /** The session's tasks and jobs, as the `tend` command lists them. */
  async jobs(): Promise<any[]> {
    return (await this.server.box.jobs()).filter((job) => job.session === this.id);
  }

  children(): Promise<any[]> {
    return this.request("GET", "/children");
  }
}
