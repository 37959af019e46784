// A place to try a program that kills processes: its own home, environment, model and copy of tend.
import { spawn } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { Gate, Witness } from "./fifo.ts";
import { Model } from "./model.ts";
import { type Ended, Program, processesUnder, procFile } from "./processes.ts";

export const REPOSITORY = resolve(import.meta.dirname, "../../..");
/** The pinned hosts and tools. */
export const MODULES = join(REPOSITORY, "tests/hosts/node_modules");
const BINARY = process.env.TEND_TEST_BINARY ?? join(REPOSITORY, "target/debug/tend");

const GUARD_PATIENCE_MS = 3000;

const isGuard = (pid: number) => procFile(pid, "comm") === "tend-guard\n";

export type Launch = { env?: Record<string, string>; cwd?: string };

export class Box {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "tend-")));
  readonly home = join(this.root, "home");
  /** The working folder of all that the box starts. */
  readonly project = join(this.root, "project");
  /** A copy, so that a rebuild does not disturb a running test. */
  readonly tend = join(this.root, "bin/tend");
  /** The whole environment of all that the box starts. */
  readonly env: Record<string, string>;
  readonly model: Model;
  readonly #pipes: (Gate | Witness)[] = [];

  /** Given a test's context, the box closes with that test. */
  static async open(test?: { after(cleanup: () => void): void }): Promise<Box> {
    const box = new Box(await Model.start());
    test?.after(() => box.close());
    return box;
  }

  private constructor(model: Model) {
    this.model = model;
    const temporary = join(this.root, "tmp");
    for (const folder of [this.home, this.project, temporary, dirname(this.tend)]) mkdirSync(folder);
    copyFileSync(BINARY, this.tend);
    const path = [dirname(this.tend), join(MODULES, ".bin"), dirname(process.execPath)];
    this.env = {
      HOME: this.home,
      TMPDIR: temporary,
      TMUX_TMPDIR: temporary,
      PATH: [...path, "/usr/local/bin", "/usr/bin", "/bin"].join(":"),
      SHELL: "/bin/bash",
      TERM: "xterm-256color",
      LANG: "C.UTF-8",
      // Shared between boxes, or every host would compile itself anew.
      NODE_COMPILE_CACHE: join(REPOSITORY, ".tools/node-compile-cache"),
    };
  }

  /** `path` is absolute, relative to the project, or starts with `~/`. */
  path(path: string): string {
    return resolve(this.project, path.replace(/^~\//, `${this.home}/`));
  }

  /** Writes text as it is and anything else as JSON. Returns the absolute path. */
  write(path: string, content: unknown, mode = 0o644): string {
    const file = this.path(path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, typeof content === "string" ? content : JSON.stringify(content, null, 2), { mode });
    return file;
  }

  read(path: string): string {
    return readFileSync(this.path(path), "utf8");
  }

  /** Starts a program in a session of its own, with pipes for all three streams. */
  start([program, ...args]: string[], { env, cwd = this.project }: Launch = {}): Program {
    return new Program(spawn(program, args, { cwd, env: { ...this.env, ...env }, detached: true }));
  }

  run(argv: string[], launch: Launch & { input?: string } = {}): Promise<Ended> {
    const program = this.start(argv, launch);
    program.child.stdin.end(launch.input);
    return program.ended();
  }

  /** Every job in the box, as `tend list --all --json` prints it. */
  async jobs(): Promise<any[]> {
    const { code, stdout, stderr } = await this.run(["tend", "list", "--all", "--json"]);
    if (code !== 0) throw new Error(`tend list failed: ${stderr}`);
    return JSON.parse(stdout);
  }

  gate(): Gate {
    return this.#pipe(Gate);
  }

  witness(): Witness {
    return this.#pipe(Witness);
  }

  #pipe<T extends Gate | Witness>(Kind: new (path: string) => T): T {
    const pipe = new Kind(join(this.root, `pipe${this.#pipes.length}`));
    this.#pipes.push(pipe);
    return pipe;
  }

  /** The ids of all live processes that came from this box. */
  processes(): number[] {
    return processesUnder(this.root);
  }

  close(): void {
    const deadline = performance.now() + GUARD_PATIENCE_MS;
    for (let left = this.processes(); left.length > 0; left = this.processes()) {
      // A guard exits once all below it has gone, and only then removes its cgroup.
      const guards = performance.now() < deadline ? left.filter(isGuard) : [];
      if (guards.length === left.length) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      for (const pid of left.filter((pid) => !guards.includes(pid))) {
        try {
          process.kill(pid, "SIGKILL");
        } catch {
          // It ended by itself since the listing.
        }
      }
    }
    for (const pipe of this.#pipes) pipe.close();
    this.model.close();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
  }
}
