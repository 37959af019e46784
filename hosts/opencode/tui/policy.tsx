/** @jsxImportSource @opentui/solid */
// The policy editor. `tend config` and `/task policy` check and store what is chosen.
import type { TuiDialogSelectOption } from "@opencode-ai/plugin/tui";
import type { Output } from "../run.ts";
import type { Link } from "./link.ts";

const SETTING = "subagents.default_mode_by_agent_name";
const NO_RULE = "no rule";
const MODES = ["background", "foreground", "ask", NO_RULE];
const OVERRIDES = { background: "bg", foreground: "fg", "follow the rules": "default" };

function choose(
  link: Link,
  title: string,
  choices: string[],
  current: string | undefined,
  apply: (choice: string) => Promise<Output>,
): void {
  const { DialogSelect, dialog } = link.api.ui;
  const onSelect = async ({ value }: TuiDialogSelectOption<string>): Promise<void> => {
    link.toast(await apply(value));
    await showPolicy(link);
  };
  const options = choices.map((choice) => ({ title: choice, value: choice }));
  dialog.replace(() => <DialogSelect title={title} options={options} current={current} onSelect={onSelect} />);
}

function agentOption(link: Link, name: string, mode: string = NO_RULE): TuiDialogSelectOption<string> {
  const key = `${SETTING}.${name}`;
  const apply = (choice: string): Promise<Output> =>
    link.run(choice === NO_RULE ? ["config", "unset", key] : ["config", "set", key, choice]);
  const title = name === "*" ? "* (all other agents)" : name;
  const onSelect = (): void => choose(link, `Where ${title} runs`, MODES, mode, apply);
  return { title, value: key, footer: mode, category: "Saved rules", onSelect };
}

function sessionOption(link: Link): TuiDialogSelectOption<string> {
  const apply = (choice: string): Promise<Output> =>
    link.slash("task", `policy ${OVERRIDES[choice as keyof typeof OVERRIDES]}`);
  const onSelect = (): void => choose(link, "Where this session's tasks run", Object.keys(OVERRIDES), undefined, apply);
  return { title: "Override all rules", value: "session", category: "This session", onSelect };
}

export async function showPolicy(link: Link): Promise<void> {
  const { DialogSelect, dialog } = link.api.ui;
  const [saved, agents] = await Promise.all([
    link.run(["config", "get", SETTING, "--json"]),
    link.api.client.app.agents(),
  ]);
  if (!saved.ok) return link.toast(saved);
  const modes = new Map(Object.entries(JSON.parse(saved.text) as Record<string, string>));
  const subagents = (agents.data ?? []).filter(({ mode, hidden }) => mode !== "primary" && !hidden);
  const names = new Set([...subagents.map(({ name }) => name), ...modes.keys(), "*"]);
  const options = [...names].map((name) => agentOption(link, name, modes.get(name)));
  if (link.isOpen(link.session)) options.push(sessionOption(link));
  dialog.replace(() => <DialogSelect title="Subagent policy" options={options} />);
}
