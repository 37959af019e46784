// A real terminal: tmux on a private socket. Its control mode announces output, so nothing polls.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { Box, Launch } from "./box.ts";
import { within } from "./feed.ts";
import { isAlive, type Program } from "./processes.ts";

export class Terminal {
  readonly #box: Box;
  readonly #tmux: string[];
  readonly #control: Program;

  static async open(box: Box, argv: string[], options: Launch & { columns?: number; rows?: number } = {}) {
    const terminal = new Terminal(box, argv, options);
    await terminal.#control.lines.until((line) => line.startsWith("%session-changed"));
    return terminal;
  }

  private constructor(box: Box, argv: string[], options: Launch & { columns?: number; rows?: number }) {
    const settings = ["set -g remain-on-exit on", "set -g status off", "set -s extended-keys on"];
    const config = box.write(join(box.root, "tmux.conf"), `${settings.join("\n")}\n`);
    const size = ["-x", String(options.columns ?? 100), "-y", String(options.rows ?? 40)];
    this.#box = box;
    this.#tmux = ["tmux", "-u", "-f", config, "-S", join(box.root, `tmux-${randomUUID().slice(0, 8)}`)];
    // Without `-u TMUX`, a tmux command in the pane would reach this server, not the box's default one.
    this.#control = box.start([...this.#tmux, "-C", "new-session", ...size, "env", "-u", "TMUX", ...argv], options);
  }

  async tmux(...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await this.#box.run([...this.#tmux, ...args]);
    if (code !== 0) throw new Error(`tmux ${args.join(" ")}: ${stderr}`);
    return stdout;
  }

  /** The process that the terminal started. */
  async pid(): Promise<number> {
    return Number(await this.tmux("display-message", "-p", "#{pane_pid}"));
  }

  /** Waits for that process to exit. tmux 3.3 can miss that, so it is not asked. */
  async ended(): Promise<void> {
    const wait = "import os, select, sys; select.select([os.pidfd_open(int(sys.argv[1]))], [], [])";
    const pid = await this.pid();
    await this.#box.run(["python3", "-c", wait, String(pid)]);
    if (isAlive(pid)) throw new Error(`cannot wait for process ${pid}`);
  }

  screen({ colors = false } = {}): Promise<string> {
    return this.tmux("capture-pane", colors ? "-pe" : "-p");
  }

  /** Keys by their tmux names: `Enter`, `Escape`, `C-b`, `Down`. */
  async press(...keys: string[]): Promise<void> {
    await this.tmux("send-keys", ...keys);
  }

  async type(text: string): Promise<void> {
    await this.tmux("send-keys", "-l", "--", text);
  }

  /** Types a line, waits for its echo so that Enter is not taken as part of a paste, and sends it. */
  async submit(line: string): Promise<void> {
    const seen = this.#control.lines.items.length;
    await this.type(line);
    await this.#control.lines.until((event) => event.startsWith("%output"), seen);
    await this.press("Enter");
  }

  /** Waits until the screen matches, and returns it. */
  shows(wanted: string | RegExp | ((screen: string) => boolean)): Promise<string> {
    const matches = (screen: string) => {
      if (typeof wanted === "function") return wanted(screen);
      return typeof wanted === "string" ? screen.includes(wanted) : wanted.test(screen);
    };
    let screen = "";
    let waiting = true;
    const watch = async () => {
      while (waiting) {
        const seen = this.#control.lines.items.length;
        screen = await this.screen();
        if (matches(screen)) break;
        await this.#control.lines.until(() => true, seen);
      }
      return screen;
    };
    return within(watch(), () => `${wanted} on this screen:\n${screen}`).finally(() => {
      waiting = false;
    });
  }

  hides(text: string): Promise<string> {
    return this.shows((screen) => !screen.includes(text));
  }
}
