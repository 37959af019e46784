/** @jsxImportSource @opentui/solid */
import type { TuiThemeCurrent } from "@opencode-ai/plugin/tui";
import type { JSX } from "@opentui/solid";
import { createEffect, createSignal, For, onCleanup, Show } from "solid-js";
import { elapsed } from "../../client.ts";
import type { Row } from "../../protocol.ts";
import type { Link } from "./link.ts";

const GOOD: ReadonlySet<string> = new Set(["completed", "done"]);

export function colorOf(row: Row, theme: TuiThemeCurrent): TuiThemeCurrent["text"] {
  if (row.running) return theme.warning;
  return GOOD.has(row.status) ? theme.success : theme.error;
}

/** Changes every second while `isRunning`, and not at all otherwise. */
export function createTicker(isRunning: () => boolean): () => number {
  const [ticks, setTicks] = createSignal(0);
  createEffect(() => {
    if (!isRunning()) return;
    const timer = setInterval(() => setTicks((count) => count + 1), 1000);
    onCleanup(() => clearInterval(timer));
  });
  return ticks;
}

export function summary(row: Row, ticker: () => number): string {
  ticker();
  return `${row.id} ${row.status} ${elapsed(row)}`;
}

export function Sidebar(props: { link: Link; session: string; onPick: (row: Row) => void }): JSX.Element {
  const theme = (): TuiThemeCurrent => props.link.api.theme.current;
  const rows = (): Row[] => props.link.work(props.session).rows;
  const more = (): number => props.link.work(props.session).more;
  const ticker = createTicker(() => rows().some((row) => row.running));
  return (
    <Show when={rows().length > 0}>
      <box>
        <text fg={theme().text}>
          <b>Tasks and jobs</b>
        </text>
        <For each={rows()}>
          {(row: Row) => (
            // biome-ignore lint/a11y/noStaticElementInteractions: a terminal has no roles, and keys do the same.
            <box onMouseUp={() => props.onPick(row)}>
              <text fg={theme().text} wrapMode="none">
                <span style={{ fg: colorOf(row, theme()) }}>•</span> {row.label}
              </text>
              <text fg={theme().textMuted} wrapMode="none">
                {`  ${summary(row, ticker)}`}
              </text>
            </box>
          )}
        </For>
        <Show when={more() > 0}>
          <text fg={theme().textMuted}>{`and ${more()} more`}</text>
        </Show>
      </box>
    </Show>
  );
}

/** Beside the prompt, for terminals too narrow for the sidebar. */
export function Count(props: { link: Link; session: string }): JSX.Element {
  const count = (): number => {
    const { rows, more } = props.link.work(props.session);
    return rows.filter((row) => row.running && row.background).length + more;
  };
  return (
    <Show when={count() > 0}>
      <text fg={props.link.api.theme.current.warning}>{`${count()} in background`}</text>
    </Show>
  );
}
