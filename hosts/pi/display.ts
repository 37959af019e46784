// The widget of running jobs, the key that moves work to the background, and the cards of finished jobs.
import type { MessageRenderOptions, Theme } from "@earendil-works/pi-coding-agent";
import {
  Box,
  type Component,
  Container,
  isKeyRelease,
  type KeyId,
  matchesKey,
  Spacer,
  Text,
  type TUI,
  truncateToWidth,
  wrapTextWithAnsi,
} from "@earendil-works/pi-tui";
import { type Announcement, elapsed } from "../client.ts";
import type { Card } from "../protocol.ts";
import type { NoticeDetails } from "./notices.ts";
import type { Session } from "./session.ts";

export type Rows = Pick<Extract<Announcement, { type: "rows" }>, "rows" | "more">;

const WIDGET = "tend";
const WIDGET_ROWS = 6;
const PREVIEW_LINES = 5;

/** Redraws each second, for the ages, until the returned function is called. */
export function tick(tui: TUI): () => void {
  const timer = setInterval(() => tui.requestRender(), 1000).unref();
  return () => clearInterval(timer);
}

function widget({ rows, more }: Rows, tui: TUI, theme: Theme): Component & { dispose(): void } {
  const hidden = more + Math.max(0, rows.length - WIDGET_ROWS);
  const render = (width: number): string[] => {
    const lines = rows
      .slice(0, WIDGET_ROWS)
      .map((row) => `${theme.fg("muted", elapsed(row).padEnd(6))} ${theme.fg("accent", row.id)} ${row.label}`);
    if (hidden > 0) lines.push(theme.fg("muted", `and ${hidden} more: /jobs`));
    return lines.map((line) => truncateToWidth(` ${line}`, width, "…"));
  };
  return { render, invalidate(): void {}, dispose: tick(tui) };
}

/** Returns the session's rows, which it keeps current. */
export function showRunningJobs(session: Session): Rows {
  const { ui, mode } = session.ctx;
  const latest: Rows = { rows: [], more: 0 };
  let shown = "[]";
  session.on("rows", (event) => {
    Object.assign(latest, event);
    const rows = event.rows.filter((row) => row.running);
    const wanted = JSON.stringify(event.more > 0 ? [rows, event.more] : rows);
    if (wanted === shown) return;
    shown = wanted;
    if (rows.length === 0) ui.setWidget(WIDGET, undefined);
    else if (mode === "tui") ui.setWidget(WIDGET, (tui, theme) => widget({ ...event, rows }, tui, theme));
    else
      ui.setWidget(
        WIDGET,
        rows.map((row) => `${row.id} ${row.label}`),
      );
  });
  return latest;
}

/** The key is taken only while something blocks the agent, so it keeps its other meaning in the editor. */
export function listenForBackgroundKey(session: Session): void {
  session.ctx.ui.onTerminalInput((data) => {
    const key = session.opened?.job_keys.background as KeyId | undefined;
    if (session.blockingCalls === 0 || !key || !matchesKey(data, key)) return undefined;
    if (!isKeyRelease(data)) session.client.tell({ type: "background", session: session.id });
    return { consume: true };
  });
}

/** The end of the text, or all of it when expanded. */
function preview(body: string, options: MessageRenderOptions, theme: Theme): Component {
  let drawn: { width: number; lines: string[] } | undefined;
  const draw = (width: number): string[] => {
    const lines = wrapTextWithAnsi(body.replaceAll("\t", "   "), width);
    const hidden = options.expanded ? 0 : Math.max(0, lines.length - PREVIEW_LINES);
    const shown = lines.slice(hidden).map((line) => theme.fg("toolOutput", line));
    if (hidden === 0) return ["", ...shown];
    const hint = `${theme.fg("muted", `... (${hidden} earlier lines,`)} ${options.keyHint("app.tools.expand", "to expand")}`;
    return ["", truncateToWidth(hint + theme.fg("muted", ")"), width), ...shown];
  };
  return {
    render(width): string[] {
      if (drawn?.width !== width) drawn = { width, lines: draw(width) };
      return drawn.lines;
    },
    invalidate(): void {},
  };
}

function cardBox(card: Card, options: MessageRenderOptions, theme: Theme): Box {
  const box = new Box(options.outputPad, 1, (text) => theme.bg(card.isError ? "toolErrorBg" : "toolSuccessBg", text));
  const line = (text: string): void => box.addChild(new Text(text, 0, 0));
  line(theme.fg("muted", card.heading));
  if (card.command) line(theme.fg("toolTitle", theme.bold(card.isTask ? card.command : `$ ${card.command}`)));
  if (card.body.trim()) box.addChild(preview(card.body.trimEnd(), options, theme));
  if (card.outcome) line(`\n${theme.fg("muted", `Took ${(card.durationMs / 1000).toFixed(1)}s`)}`);
  return box;
}

/** Undefined leaves a message with no cards of ours to Pi's plain box. */
export function renderCards(
  { details }: { details?: NoticeDetails },
  options: MessageRenderOptions,
  theme: Theme,
): Component | undefined {
  if (!details?.heading) return undefined;
  const cards = new Container();
  for (const card of [details, ...(details.moreCards ?? [])]) {
    if (card !== details) cards.addChild(new Spacer(1));
    cards.addChild(cardBox(card, options, theme));
  }
  return cards;
}
