// Named pipes, through which a test and a shell command wait for each other without sleeping.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { within } from "./feed.ts";
import { isAlive } from "./processes.ts";

/** Holds commands back until the test opens it. */
export class Gate {
  /** Shell text that returns once the gate is open. */
  readonly wait: string;
  /** Shell text that opens it. */
  readonly release: string;
  readonly #pipe: number;

  constructor(path: string) {
    execFileSync("mkfifo", [path]);
    this.#pipe = openSync(path, constants.O_RDWR);
    this.wait = `read -r _ <${path}`;
    this.release = `seq 256 >${path}`;
  }

  open(): void {
    // Each waiter takes one line.
    writeSync(this.#pipe, "\n".repeat(256));
  }

  close(): void {
    closeSync(this.#pipe);
  }
}

/** Reports that a process has started, and that it and all its descendants have gone. */
export class Witness {
  /** Shell text that ties the running shell, and all that it starts later, to this witness. */
  readonly hold: string;
  /** A simple command that is tied to this witness and sleeps for five minutes. */
  readonly sleeper: string;
  readonly #pipe: Socket;
  readonly #pid: Promise<number>;
  readonly #end: Promise<unknown>;

  constructor(path: string) {
    execFileSync("mkfifo", [path]);
    this.#pipe = new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), writable: false });
    this.#pid = once(this.#pipe, "data").then(([line]) => Number.parseInt(String(line), 10));
    this.#end = once(this.#pipe, "end");
    this.hold = `exec 9>${path}; echo $$ >&9`;
    this.sleeper = `/bin/sh -c '${this.hold}; exec sleep 300'`;
  }

  /** The process id, once it runs. */
  started(): Promise<number> {
    return within(this.#pid, "the witnessed process to start");
  }

  async gone(): Promise<void> {
    await within(this.#end, "the witnessed process to end");
  }

  async alive(): Promise<boolean> {
    return isAlive(await this.started());
  }

  close(): void {
    this.#pipe.destroy();
  }
}
