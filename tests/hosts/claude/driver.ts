// Drives the pinned Claude Code, headless and in a terminal.
import type { Box, Launch } from "../support/box.ts";
import type { Call, Script } from "../support/model.ts";
import type { Ended } from "../support/processes.ts";
import { Terminal } from "../support/terminal.ts";

export type ClaudeLaunch = Launch & {
  /** `["tend", "claude"]` unless given. */
  program?: string[];
  args?: string[];
};

const KEY = "none";

export const bash = (command: string, more: object = {}): Call => ({ tool: "Bash", input: { command, ...more } });

export const agent = (child: Script, more: object = {}): Call => ({
  tool: "Agent",
  input: { description: "child work", prompt: child.prompt, subagent_type: "general-purpose", ...more },
});

/** Points Claude Code at the box's model, past its first-run questions. `settings` are the user's. */
export function configureClaude(box: Box, settings: object = {}): void {
  box.write("~/.claude.json", {
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [KEY], rejected: [] },
    projects: { [box.project]: { hasTrustDialogAccepted: true } },
  });
  box.write("~/.claude/settings.json", settings);
  Object.assign(box.env, {
    ANTHROPIC_BASE_URL: box.model.url,
    ANTHROPIC_API_KEY: KEY,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    DISABLE_AUTOUPDATER: "1",
  });
}

export function commandLine(box: Box, { program = ["tend", "claude"], args = [] }: ClaudeLaunch): string[] {
  if (!box.env.ANTHROPIC_BASE_URL) configureClaude(box);
  return [...program, ...args, "--permission-mode", "manual"];
}

export function printClaude(box: Box, script: Script, launch: ClaudeLaunch = {}): Promise<Ended> {
  return box.run([...commandLine(box, launch), "-p", script.prompt], launch);
}

export async function terminalClaude(box: Box, launch: ClaudeLaunch = {}): Promise<Terminal> {
  const terminal = await Terminal.open(box, commandLine(box, launch), launch);
  await terminal.shows("for shortcuts");
  return terminal;
}

/** With the mod, and with the command hooks alone. */
export const WAYS = ["mod", "hooks"] as const;

/**
 * Runs `tend setup claude`, and gives the launch of a plain Claude Code. Only a machine-wide setting
 * can block mods, so for "hooks" the mod is taken out of the box's copy of the plugin.
 */
export async function install(box: Box, way: (typeof WAYS)[number]): Promise<ClaudeLaunch> {
  const { code, stderr } = await box.run(["tend", "setup", "claude"]);
  if (code !== 0) throw new Error(stderr);
  const hooks = "~/.local/share/tend/current/claude/hooks/hooks.json";
  if (way === "hooks") box.write(hooks, { ...JSON.parse(box.read(hooks)), modules: undefined });
  return { program: ["claude"] };
}
