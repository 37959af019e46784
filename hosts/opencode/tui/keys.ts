// Keys and commands. OpenCode has a use for each default key, so one with nothing to show is passed on.
import type { Row, TaskKeys } from "../../protocol.ts";
import type { Link } from "./link.ts";
import { showList, showText } from "./panels.tsx";
import { showPolicy } from "./policy.tsx";

/** False passes the key on. */
type Handler = () => boolean;

/** Above OpenCode's own layers. */
const PRIORITY = 10;
const ALL = "Tasks and jobs";

function listIfAny(link: Link, title: string, wanted: (row: Row) => boolean): boolean {
  // With text in the prompt these keys move the cursor.
  if (link.api.renderer.currentFocusedEditor?.plainText !== "" || !link.work().rows.some(wanted)) return false;
  showList(link, title, wanted);
  return true;
}

function moveToBackground(link: Link): boolean {
  const { session } = link;
  if (!session || link.work().blocking === 0) return false;
  link.client.tell({ type: "background", session });
  return true;
}

export function bindKeys(link: Link, keys: TaskKeys): () => void {
  const handlers: Record<keyof TaskKeys, Handler> = {
    background_tasks: () => moveToBackground(link) || listIfAny(link, "In the background", (row) => row.background),
    foreground_tasks: () => listIfAny(link, "In the foreground", (row) => !row.background),
    all_tasks: () => listIfAny(link, ALL, () => true),
    policy_editor: () => Boolean(showPolicy(link)),
  };
  const bindings = Object.entries(handlers).map(([name, cmd]) => ({ key: keys[name as keyof TaskKeys], cmd }));
  return link.api.keymap.registerLayer({
    mode: "base",
    priority: PRIORITY,
    bindings: bindings.filter(({ key }) => key),
  });
}

/** A TUI command takes no arguments, and the server's `/task` cannot answer while the agent is busy. */
function answerTask(link: Link): boolean {
  const editor = link.api.renderer.currentFocusedEditor;
  const typed = /^\/task(?:\s+(.*))?$/s.exec(editor?.plainText ?? "");
  if (!typed || link.api.ui.dialog.open || !link.isOpen(link.session)) return false;
  editor?.clear();
  void link.slash("task", typed[1] ?? "").then(({ text }) => showText(link, typed[0], text));
  return true;
}

export function addCommands(link: Link): void {
  const inPalette = { namespace: "palette", category: "tend" };
  link.api.keymap.registerLayer({
    priority: PRIORITY,
    bindings: [{ key: "return", cmd: () => answerTask(link) }],
    commands: [
      { ...inPalette, name: "tend.jobs", title: ALL, slashName: "jobs", run: () => showList(link, ALL, () => true) },
      { ...inPalette, name: "tend.policy", title: "Subagent policy", slashName: "policy", run: () => showPolicy(link) },
    ],
  });
}
