/** @jsxImportSource @opentui/solid */
// The list of a session's work, the details of one piece, and plain answers.
import type { TuiDialogSelectOption } from "@opencode-ai/plugin/tui";
import type { ScrollBoxRenderable } from "@opentui/core";
import { type JSX, useTerminalDimensions } from "@opentui/solid";
import { createEffect, createMemo, createSignal, on, onCleanup } from "solid-js";
import type { Row } from "../../protocol.ts";
import type { Link } from "./link.ts";
import { createTicker, summary } from "./sidebar.tsx";

type Action = { key: string; label: string; run: () => void };

const LOG_LINES = 200;
/** The columns of OpenCode's widest dialog. */
const WIDEST = 116;

function Page(props: { link: Link; title: string; text: string; actions: Action[]; follow?: boolean }): JSX.Element {
  const { api } = props.link;
  const size = useTerminalDimensions();
  let body: ScrollBoxRenderable | undefined;
  const height = (): number => Math.max(3, Math.floor((size().height * 3) / 4) - 7);
  const width = (): number => Math.min(WIDEST, size().width - 2) - 6;
  const lines = (): number =>
    props.text.split("\n").reduce((sum, line) => sum + 1 + Math.floor(line.length / width()), 0);
  createEffect(() => {
    const scrolls = Object.entries({ up: -1, down: 1, pageup: -height(), pagedown: height() });
    const bindings = [
      ...scrolls.map(([key, step]) => ({ key, cmd: () => body?.scrollBy(step) })),
      ...props.actions.map(({ key, run }) => ({ key, cmd: run })),
      { key: "return", cmd: () => api.ui.dialog.clear() },
    ];
    onCleanup(api.keymap.registerLayer({ priority: 10, bindings }));
  });
  const hints = (): string[] => [...props.actions.map(({ key, label }) => `${key} ${label}`), "↑↓ scroll", "esc close"];
  return (
    <box paddingLeft={2} paddingRight={2} paddingBottom={1} gap={1}>
      <text fg={api.theme.current.text} wrapMode="none">
        <b>{props.title}</b>
      </text>
      <scrollbox
        ref={(element: ScrollBoxRenderable) => {
          body = element;
        }}
        height={Math.min(height(), lines() + 1)}
        scrollbarOptions={{ visible: lines() >= height() }}
        stickyScroll={props.follow}
        stickyStart={props.follow ? "bottom" : "top"}
      >
        <text fg={api.theme.current.text}>{props.text}</text>
      </scrollbox>
      <text fg={api.theme.current.textMuted}>{hints().join("   ")}</text>
    </box>
  );
}

function showWide(link: Link, render: () => JSX.Element): void {
  link.api.ui.dialog.replace(render);
  link.api.ui.dialog.setSize("xlarge");
}

export function showText(link: Link, title: string, text: string): void {
  showWide(link, () => <Page link={link} title={title} text={text} actions={[]} />);
}

/** A task's log is JSON lines, of which only the messages are for people. */
function stepsIn(log: string): string[] {
  const events = log.split("\n").map((line) => JSON.parse(line) as { message?: string });
  return events.flatMap(({ message }) => message?.replace(/\p{Cc}/gu, " ") ?? []);
}

async function detailsOf(link: Link, { id, is_task }: Row): Promise<string> {
  const [facts, log] = await Promise.all(
    is_task
      ? [link.slash("task", `show ${id}`), link.slash("task", `logs ${id} --tail=${LOG_LINES}`)]
      : [link.slash("status", id), link.slash("tail", `${id} -n ${LOG_LINES}`)],
  );
  return `${facts.text}\n\n${is_task && log.ok ? stepsIn(log.text).join("\n") : log.text}`.trimEnd();
}

function actionsOn(link: Link, { id, is_task, running, background, child_session }: Row): Action[] {
  const command = (verb: string, words: string) => (): void =>
    void link.slash(verb, words).then((output) => link.toast(output));
  const visit = (): void => {
    link.api.ui.dialog.clear();
    link.api.route.navigate("session", { sessionID: child_session });
  };
  return [
    running && { key: "x", label: "kill", run: command("kill", id) },
    running && is_task && !background && { key: "b", label: "background", run: command("task", `move-bg ${id}`) },
    child_session !== null && { key: "o", label: "open session", run: visit },
  ].filter((action) => action !== false);
}

function Details(props: { link: Link; row: Row }): JSX.Element {
  const row = createMemo<Row>((last) => props.link.work().rows.find(({ id }) => id === last.id) ?? last, props.row);
  const ticker = createTicker(() => row().running);
  const [text, setText] = createSignal("");
  let newest = 0;
  const refresh = async (): Promise<void> => {
    const mine = ++newest;
    const details = await detailsOf(props.link, row());
    if (mine === newest || !text()) setText(details);
  };
  createEffect(on([row, ticker], refresh));
  const actions = createMemo(() => actionsOn(props.link, row()));
  return <Page link={props.link} title={row().label} text={text()} actions={actions()} follow={props.row.running} />;
}

export function showDetails(link: Link, row: Row): void {
  showWide(link, () => <Details link={link} row={row} />);
}

export function showList(link: Link, title: string, wanted: (row: Row) => boolean): void {
  const { DialogSelect, dialog } = link.api.ui;
  // The times stand still, since new options would move the selection.
  const options = (): TuiDialogSelectOption<string>[] =>
    link
      .work()
      .rows.filter(wanted)
      .map((row) => ({
        title: row.label,
        value: row.id,
        footer: summary(row, () => 0),
        onSelect: () => showDetails(link, row),
      }));
  dialog.replace(() => <DialogSelect title={title} options={options()} />);
  dialog.setSize("large");
}
