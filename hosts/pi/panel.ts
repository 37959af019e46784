// The `/jobs` panel: the session's jobs above, and the chosen one's log below.
import type { KeybindingsManager, Theme } from "@earendil-works/pi-coding-agent";
import { type Component, matchesKey, type TUI, truncateToWidth } from "@earendil-works/pi-tui";
import { elapsed } from "../client.ts";
import type { Row } from "../protocol.ts";
import { startVerb, type Verb } from "./commands.ts";
import { type Rows, tick } from "./display.ts";
import type { Session } from "./session.ts";

const LIST_ROWS = 6;
const LOG_LINES = 500;
const LOG_CHARACTERS = 200_000;
/** Lines of the screen that are not log: the list, the rules, the keys and Pi's footer. */
const OTHER_LINES = LIST_ROWS + 9;

class Panel implements Component {
  readonly #session: Session;
  readonly #jobs: Rows;
  readonly #tui: TUI;
  readonly #theme: Theme;
  readonly #keys: KeybindingsManager;
  readonly #close: () => void;
  readonly #cleanups: (() => void)[];
  #chosen: { id: string; log: string; reader: Verb } | undefined;
  /** Lines back from the end of the log. */
  #scrolled = 0;
  #message = "";

  constructor(session: Session, jobs: Rows, [tui, theme, keys, close]: [TUI, Theme, KeybindingsManager, () => void]) {
    this.#session = session;
    this.#jobs = jobs;
    this.#tui = tui;
    this.#theme = theme;
    this.#keys = keys;
    this.#close = close;
    this.#cleanups = [tick(tui), session.on("rows", () => this.#move(0)), () => this.#chosen?.reader.stop()];
    this.#move(0);
  }

  handleInput(data: string): void {
    if (this.#keys.matches(data, "tui.select.cancel") || matchesKey(data, "q")) this.#close();
    else if (this.#keys.matches(data, "tui.select.up")) this.#move(-1);
    else if (this.#keys.matches(data, "tui.select.down")) this.#move(1);
    else if (matchesKey(data, "left")) this.#scrolled += this.#logHeight();
    else if (matchesKey(data, "right")) this.#scrolled -= this.#logHeight();
    else if (matchesKey(data, "x")) this.#stopChosen();
    this.#tui.requestRender();
  }

  render(width: number): string[] {
    const { rows, more } = this.#jobs;
    const muted = (text: string): string => this.#theme.fg("muted", text);
    const rule = (title: string): string => this.#theme.fg("border", `─${title}`.padEnd(width, "─").slice(0, width));
    const first = Math.max(0, Math.min(this.#index() - LIST_ROWS / 2, rows.length - LIST_ROWS));
    const idWidth = Math.max(0, ...rows.map((row) => row.id.length));
    const lines = [
      rule(rows.length === 0 ? " Jobs " : ` Jobs ${this.#index() + 1}/${rows.length + more} `),
      ...rows.slice(first, first + LIST_ROWS).map((row) => this.#row(row, idWidth)),
      ...(this.#chosen ? [rule(` ${this.#chosen.id} `), ...this.#log()] : [muted(" No jobs in this session.")]),
      rule(this.#message && ` ${this.#message} `),
      muted(" ↑↓ pick · ←→ older, newer output · x stop · esc close"),
    ];
    return lines.map((line) => truncateToWidth(line, width, "…"));
  }

  invalidate(): void {}

  dispose(): void {
    for (const cleanup of this.#cleanups) cleanup();
  }

  #row(row: Row, idWidth: number): string {
    const text = `${row.id.padEnd(idWidth)}  ${row.status.padEnd(9)} ${elapsed(row).padStart(6)}  ${row.label}`;
    if (row.id === this.#chosen?.id) return this.#theme.fg("accent", `→ ${text}`);
    return this.#theme.fg(row.running ? "text" : "muted", `  ${text}`);
  }

  #logHeight(): number {
    return Math.max(3, Math.min(20, this.#tui.terminal.rows - OTHER_LINES));
  }

  #log(): string[] {
    const height = this.#logHeight();
    const lines = (this.#chosen?.log ?? "").trimEnd().split("\n");
    this.#scrolled = Math.max(0, Math.min(this.#scrolled, lines.length - height));
    const shown = lines.slice(0, lines.length - this.#scrolled).slice(-height);
    return Array.from({ length: height }, (_, index) => ` ${shown[index]?.replaceAll("\t", "   ") ?? ""}`);
  }

  #index(): number {
    return this.#jobs.rows.findIndex((row) => row.id === this.#chosen?.id);
  }

  #move(by: number): void {
    const { rows } = this.#jobs;
    const row = rows[Math.max(0, Math.min(this.#index() + by, rows.length - 1))];
    this.#tui.requestRender();
    if (!row || row.id === this.#chosen?.id || this.#session.closed) return;
    this.#chosen?.reader.stop();
    const reader = startVerb(this.#session, ["tail", row.id, "-n", String(LOG_LINES), "--follow"], (text) => {
      chosen.log = (chosen.log + text).slice(-LOG_CHARACTERS);
      this.#tui.requestRender();
    });
    const chosen = { id: row.id, log: "", reader };
    this.#chosen = chosen;
    this.#scrolled = 0;
    this.#message = "";
  }

  #stopChosen(): void {
    if (!this.#chosen || this.#session.closed) return;
    startVerb(this.#session, ["kill", this.#chosen.id], (text) => {
      this.#message = text.trim().split("\n")[0] ?? "";
      this.#tui.requestRender();
    });
  }
}

export function openPanel(session: Session, jobs: Rows): Promise<void> {
  return session.ctx.ui.custom<void>((...host) => new Panel(session, jobs, host));
}
