// What the tests of subagents share.
import assert from "node:assert/strict";
import { configureClaude } from "../claude/driver.ts";
import { configureCodex } from "../codex/driver.ts";
import { configureOpenCode } from "../opencode/opencode.ts";
import type { Box } from "../support/box.ts";
import type { Call, ModelRequest, Script } from "../support/model.ts";
import { configurePi } from "../support/pi.ts";

export const CONFIGURE = {
  pi: configurePi,
  opencode: configureOpenCode,
  claude: configureClaude,
  codex: configureCodex,
};

export function configureTend(box: Box, settings: object): void {
  box.write("~/.config/tend/config.jsonc", settings);
}

export function task(script: Script, more: object = {}, tool = "task"): Call {
  return { tool, input: { subagent_type: "general", prompt: script.prompt, ...more } };
}

export const taskBg = (script: Script, more: object = {}): Call => task(script, more, "task_bg");

export const offered = (request: ModelRequest): string[] =>
  request.body.tools.map((tool: any) => tool.name ?? tool.type).sort();

/** Runs `tend task run` and returns the task as it prints it, with the command's exit code. */
export async function runTask(box: Box, ...args: string[]): Promise<any> {
  const { code, stdout, stderr } = await box.run(["tend", "task", "run", "--json", ...args]);
  assert.ok(stdout, stderr);
  return { ...JSON.parse(stdout), code };
}

export async function finished(box: Box, id: string): Promise<any> {
  return JSON.parse((await box.run(["tend", "wait", "--json", id])).stdout);
}

export async function git(box: Box, ...args: string[]): Promise<string> {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"];
  const { code, stdout, stderr } = await box.run(["git", ...identity, ...args]);
  assert.equal(code, 0, stderr);
  return stdout.trim();
}

export async function commitProject(box: Box): Promise<void> {
  box.write("notes.txt", "first\n");
  await git(box, "init", "--quiet", "--initial-branch=main");
  await git(box, "add", "--all");
  await git(box, "commit", "--quiet", "--message=Start");
}
