// OpenCode's own `bash` tool stays, so its permission rules see the command as the model wrote it.
// Only the shell changes: tend stands in for it, and learns about each call from the environment.
import { accessSync, constants, existsSync } from "node:fs";
import { basename, delimiter, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { TEXTS } from "../texts.ts";
import type { Session } from "./session.ts";

type BashArguments = { background?: unknown; timeout?: unknown };
export type ToolDefinition = { description: string; jsonSchema?: object };

/** OpenCode runs the model's commands in bash when the user's shell is one of these. */
const NOT_FOR_MODELS: ReadonlySet<string> = new Set(["fish", "nu"]);

function findProgram(name: string | undefined): string | undefined {
  if (!name) return undefined;
  const folders = (process.env.PATH ?? "").split(delimiter);
  return (isAbsolute(name) ? [name] : folders.map((folder) => join(folder, name))).find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}

function wrapperNamed(name: string): string | undefined {
  const path = fileURLToPath(new URL(`../opencode-shell/${name}`, import.meta.url));
  return existsSync(path) ? path : undefined;
}

export class Shell {
  /** For the `shell` setting. It has the real shell's name, from which OpenCode chooses arguments. */
  readonly wrapper: string | undefined;
  readonly #forUser: string;
  readonly #forModel: string;

  /** Chooses as OpenCode would, given its `shell` setting. */
  constructor(setting: string | undefined) {
    const fallback = process.platform === "darwin" ? "/bin/zsh" : (findProgram("bash") ?? "/bin/sh");
    this.#forUser = findProgram(setting || process.env.SHELL) ?? fallback;
    const name = basename(this.#forUser).toLowerCase();
    this.#forModel = NOT_FOR_MODELS.has(name) ? fallback : this.#forUser;
    this.wrapper = wrapperNamed(name) ?? wrapperNamed("bash-compatible");
    // Shell snippets in command templates get no other environment.
    process.env.TEND_SHELL = this.#forUser;
  }

  /** For a terminal, which belongs to no session. */
  plainVariables(): Record<string, string> {
    return { TEND_SHELL: this.#forUser };
  }

  /** For a model's call or a user's `!` command. `path` is the PATH that another plugin has set. */
  async variables(session: Session, id: string, path: string | undefined): Promise<Record<string, string>> {
    const input: BashArguments | undefined = session.calls.get(id);
    // Without a supervisor nobody would report a result, so the command stays in the foreground.
    const [opened, info] = await Promise.all([session.open().catch(() => undefined), session.info()]);
    const call = {
      id,
      project: session.api.directory,
      by_model: input !== undefined,
      reported: opened !== undefined && (!info.parentID || session.isTask),
      background: input?.background === true && opened !== undefined,
      timeout_ms: typeof input?.timeout === "number" ? input.timeout : undefined,
    };
    return {
      ...opened?.variables,
      PATH: [opened?.bin_folder, path ?? process.env.PATH].filter(Boolean).join(delimiter),
      TEND_SHELL: input ? this.#forModel : this.#forUser,
      TEND_SHELL_CALL: JSON.stringify(call),
    };
  }
}

export function defineBash(definition: ToolDefinition): void {
  const { bashDescription, guidelineNotices, guidelineJobs, guidelineServers } = TEXTS;
  definition.description += `\n\n${[bashDescription, guidelineNotices, guidelineJobs, guidelineServers].join("\n")}`;
  // The built-in's own schema is of no use here: it is an object of OpenCode's schema library.
  definition.jsonSchema = {
    type: "object",
    properties: {
      command: { type: "string", description: TEXTS.bashCommand },
      timeout: { type: "integer", exclusiveMinimum: 0, description: TEXTS.bashTimeout },
      workdir: { type: "string", description: TEXTS.bashFolder },
      background: { type: "boolean", description: TEXTS.bashBackground },
    },
    required: ["command"],
  };
}
