// Drives the pinned Codex, headless and in a terminal.
import { existsSync } from "node:fs";
import type { Box, Launch } from "../support/box.ts";
import type { Call, Script } from "../support/model.ts";
import type { Ended } from "../support/processes.ts";
import { Terminal } from "../support/terminal.ts";

export type CodexLaunch = Launch & {
  /** `["tend", "codex"]` unless given. */
  program?: string[];
  args?: string[];
};

export type CodexSettings = {
  sandbox?: "read-only" | "workspace-write" | "danger-full-access";
  /** TOML tables to add. */
  tables?: string;
};

export const exec = (cmd: string, more: object = {}): Call => ({ tool: "exec_command", input: { cmd, ...more } });

/** Points Codex at the box's model. It asks for no approvals, and has no sandbox unless one is named. */
export function configureCodex(box: Box, { sandbox = "danger-full-access", tables = "" }: CodexSettings = {}): void {
  const settings = `model = "scripted"
model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "${sandbox}"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "${box.model.url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[projects."${box.project}"]
trust_level = "trusted"

${tables}
`;
  box.write("~/.codex/config.toml", settings);
}

export function commandLine(box: Box, { program = ["tend", "codex"], args = [] }: CodexLaunch): string[] {
  if (!existsSync(box.path("~/.codex/config.toml"))) configureCodex(box);
  return [...program, ...args];
}

export function execCodex(box: Box, script: Script, launch: CodexLaunch = {}): Promise<Ended> {
  return box.run([...commandLine(box, launch), "exec", "--skip-git-repo-check", script.prompt], launch);
}

export async function terminalCodex(box: Box, launch: CodexLaunch = {}): Promise<Terminal> {
  const terminal = await Terminal.open(box, commandLine(box, launch), launch);
  await terminal.shows(/scripted.*·/);
  return terminal;
}

/** Codex takes an Enter that follows fast typing as part of a paste, but not one after a marked paste. */
export function say(terminal: Terminal, line: string): Promise<void> {
  return terminal.submit(`\x1b[200~${line}\x1b[201~`);
}
