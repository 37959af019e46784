// Drives the pinned Pi in each of its modes.
import { existsSync, readlinkSync } from "node:fs";
import type { Box, Launch } from "./box.ts";
import { Feed } from "./feed.ts";
import type { Call, ModelRequest, Script, Step } from "./model.ts";
import { type Ended, type Program, procFile } from "./processes.ts";
import { Terminal } from "./terminal.ts";

export type PiLaunch = Launch & {
  /** `["tend", "pi"]` unless given. */
  program?: string[];
  args?: string[];
};

export const bash = (command: string, more: object = {}): Call => ({ tool: "bash", input: { command, ...more } });

/** Points Pi at the box's model, as `scripted/first` (the default) and `scripted/second`. */
export function configurePi(box: Box, settings: object = {}): void {
  const models = ["first", "second"].map((id) => ({ id, contextWindow: 10_000_000 }));
  const scripted = { baseUrl: box.model.url, api: "anthropic-messages", apiKey: "none", models };
  box.write("~/.pi/agent/models.json", { providers: { scripted } });
  box.write("~/.pi/agent/settings.json", { defaultProvider: "scripted", defaultModel: "first", ...settings });
  box.env.PI_OFFLINE = "1";
}

function commandLine(box: Box, { program = ["tend", "pi"], args = [] }: PiLaunch, ...mode: string[]): string[] {
  if (!existsSync(box.path("~/.pi/agent/models.json"))) configurePi(box);
  return [...program, ...args, ...mode];
}

export function printPi(box: Box, script: Script, launch: PiLaunch = {}): Promise<Ended> {
  return box.run(commandLine(box, launch, "-p", script.prompt), launch);
}

export async function jsonPi(box: Box, script: Script, launch: PiLaunch = {}): Promise<Ended & { events: any[] }> {
  const ended = await box.run(commandLine(box, launch, "--mode", "json", "-p", script.prompt), launch);
  const lines = ended.stdout.split("\n").filter(Boolean);
  return { ...ended, events: lines.map((line) => JSON.parse(line)) };
}

export async function terminalPi(box: Box, launch: PiLaunch & { columns?: number; rows?: number } = {}) {
  const terminal = await Terminal.open(box, commandLine(box, launch), launch);
  // Pi takes no prompt until its start-up is over, which the list of loaded resources marks.
  await terminal.shows("[Extensions]");
  return terminal;
}

export class RpcPi {
  readonly box: Box;
  readonly program: Program;
  readonly events = new Feed<any>();
  #requests = 0;

  static async start(box: Box, launch: PiLaunch = {}): Promise<RpcPi> {
    const pi = new RpcPi(box, box.start(commandLine(box, launch, "--mode", "rpc"), launch));
    await pi.request("get_state");
    return pi;
  }

  private constructor(box: Box, program: Program) {
    this.box = box;
    this.program = program;
    const { lines, child } = program;
    child.stdout.on("data", () => {
      for (const line of lines.items.slice(this.events.items.length)) this.events.push(JSON.parse(line));
    });
    child.on("close", (code, signal) => this.events.close(`Pi ended (${signal ?? code}): ${program.stderr}`));
  }

  send(message: object): void {
    this.program.child.stdin.write(`${JSON.stringify(message)}\n`);
  }

  /** The next event that matches. Call it before the action that causes the event. */
  next(matches: (event: any) => unknown): Promise<any> {
    return this.events.until(matches, this.events.items.length);
  }

  async request(type: string, fields: object = {}): Promise<any> {
    const id = `request-${this.#requests++}`;
    this.send({ id, type, ...fields });
    const response = await this.next((event) => event.type === "response" && event.id === id);
    if (!response.success) throw new Error(`Pi refused ${type}: ${response.error}`);
    return response.data;
  }

  /** Starts a script and returns while it plays. */
  async begin(...steps: Step[]): Promise<Script> {
    const script = this.box.model.script(...steps);
    await this.request("prompt", { message: script.prompt, streamingBehavior: "followUp" });
    return script;
  }

  /** Plays a script until the agent rests. */
  async play(...steps: Step[]): Promise<Script> {
    const script = await this.begin(...steps);
    await script.request(0);
    await this.idle();
    return script;
  }

  /** Has the model make one call, and returns the result as the model reads it. */
  async call(call: Call): Promise<ModelRequest["results"][number]> {
    const script = await this.play(call);
    return (await script.request(1)).results[0];
  }

  async idle(): Promise<void> {
    const seen = this.events.items.length;
    if ((await this.request("get_state")).isStreaming) {
      await this.events.until((event) => event.type === "agent_settled", seen);
    }
  }

  /** Runs a slash command and returns what it shows. */
  async slash(line: string): Promise<string> {
    const shown = this.next((event) => event.method === "notify");
    await this.request("prompt", { message: line });
    return (await shown).message;
  }

  /** Pi's own process, which under `tend pi` is not the one that the test started. */
  pid(): number {
    return piProcess(this.box, this.program.child.pid as number);
  }

  quit(): Promise<Ended> {
    this.program.child.stdin.end();
    return this.program.ended();
  }
}

/** Follows first children down from a launcher until it comes to Node. */
export function piProcess(box: Box, launcher: number): number {
  if (readlinkSync(`/proc/${launcher}/exe`) !== box.tend) return launcher;
  return piProcess(box, Number.parseInt(procFile(launcher, `task/${launcher}/children`), 10));
}
