// `@file` and `@agent` in a subagent's prompt, which OpenCode resolves only inside its built-in tool.
import { stat } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { AgentPartInput, FilePartInput, TextPartInput } from "@opencode-ai/sdk/v2";
import type { Api } from "./api.ts";

type PromptPart = TextPartInput | FilePartInput | AgentPartInput;

/** A name ends at white space, a backtick, a comma or a final full stop. */
const MENTION = /(?<![\w`])@([^\s`,]*[^\s`,.])/g;

async function partsFor(name: string, api: Api): Promise<PromptPart[]> {
  const path = name.startsWith("~/") ? join(homedir(), name.slice(2)) : resolve(api.worktree, name);
  const found = await stat(path).catch(() => undefined);
  if (!found) return (await api.agents()).some((agent) => agent.name === name) ? [{ type: "agent", name }] : [];
  const mime = found.isDirectory() ? "application/x-directory" : "text/plain";
  return [{ type: "file", url: pathToFileURL(path).href, filename: name, mime }];
}

export async function promptParts(text: string, api: Api): Promise<PromptPart[]> {
  const names = new Set(Array.from(text.matchAll(MENTION), (match) => match[0].slice(1)));
  const mentioned = await Promise.all([...names].map((name) => partsFor(name, api)));
  return [{ type: "text", text }, ...mentioned.flat()];
}
