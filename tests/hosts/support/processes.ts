import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { Feed, within } from "./feed.ts";

export type Ended = { code: number | null; signal: string | null; stdout: string; stderr: string };

/** A program that a test started. */
export class Program {
  readonly child: ChildProcessWithoutNullStreams;
  /** Standard output, line by line. */
  readonly lines = new Feed<string>();
  stdout = "";
  stderr = "";
  readonly #closed: Promise<unknown[]>;

  constructor(child: ChildProcessWithoutNullStreams) {
    this.child = child;
    let unfinished = "";
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      this.stdout += text;
      const lines = (unfinished + text).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) this.lines.push(line);
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.stderr += text;
    });
    // Tests kill programs that they are still writing to.
    child.stdin.on("error", () => {});
    this.#closed = once(child, "close");
    child.on("close", (code, signal) => this.lines.close(`the program ended (${signal ?? code}): ${this.stderr}`));
  }

  /** Waits until it has exited and nothing holds its output open. */
  async ended(): Promise<Ended> {
    const what = () => `${this.child.spawnargs.join(" ")} to end: ${this.stderr}`;
    const [code, signal] = (await within(this.#closed, what)) as [number | null, string | null];
    return { code, signal, stdout: this.stdout, stderr: this.stderr };
  }
}

/** Empty if the process has gone or is another user's. */
function orEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return "";
  }
}

export function procFile(pid: number, name: string): string {
  return orEmpty(() => readFileSync(`/proc/${pid}/${name}`, "utf8"));
}

export function isAlive(pid: number): boolean {
  return /^State:\s+[^ZX\s]/m.test(procFile(pid, "status"));
}

export function parentOf(pid: number): number {
  return Number(/^PPid:\s+(\d+)/m.exec(procFile(pid, "status"))?.[1]);
}

/** The live processes whose home or working folder is under `root`, which only a box hands out. */
export function processesUnder(root: string): number[] {
  const inside = (pid: number) =>
    `\0${procFile(pid, "environ")}`.includes(`\0HOME=${root}/`) ||
    orEmpty(() => readlinkSync(`/proc/${pid}/cwd`)).startsWith(`${root}/`);
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid > 0 && pid !== process.pid && inside(pid) && isAlive(pid));
}

/** Binds a loopback port and lets it go. Fails if it is taken; 0 picks a free one. */
export async function bindPort(port = 0): Promise<number> {
  const server = createServer().listen(port, "127.0.0.1");
  await once(server, "listening");
  const bound = (server.address() as AddressInfo).port;
  await once(server.close(), "close");
  return bound;
}
