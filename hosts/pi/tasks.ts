// The `task` and `task_bg` tools, and the questions that routing and subagents put to the user.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import {
  type AgentToolResult,
  type ExtensionAPI,
  parseArgs,
  type ToolCallEventResult,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { replaceControlCharacters, TruncatedText } from "@earendil-works/pi-tui";
import type { Variables } from "../client.ts";
import type { ChildHost, Question, TaskResult } from "../protocol.ts";
import { TEXTS } from "../texts.ts";
import type { Session } from "./session.ts";

type Input = {
  subagent_type: string;
  prompt: string;
  description?: string;
  background?: boolean;
  task_id?: string;
  isolate?: boolean;
};

const COMMON_PROPERTIES = {
  subagent_type: { type: "string", description: TEXTS.taskAgent },
  prompt: { type: "string", description: TEXTS.taskPrompt },
  description: { type: "string", description: TEXTS.taskTitle },
};

const TOOLS = {
  task: {
    description: TEXTS.taskDescription,
    properties: {
      ...COMMON_PROPERTIES,
      background: { type: "boolean" },
      task_id: { type: "string", description: TEXTS.taskFollowUp },
      isolate: { type: "boolean", description: TEXTS.taskWorktree },
    },
  },
  task_bg: { description: TEXTS.taskBgDescription, properties: COMMON_PROPERTIES },
};

/** A Pi that is a single executable has no script on disk. */
function ownProgram(): string[] {
  const script = process.argv[1];
  return script && existsSync(script) && !process.versions.bun ? [process.execPath, script] : [process.execPath];
}

/** An extension or its flag may be a permission gate or a sandbox, which a subagent must not escape. */
function inheritedArguments(): string[] {
  const { extensions = [], noExtensions, noMcp, unknownFlags } = parseArgs(process.argv.slice(2));
  return [
    ...[...unknownFlags].map(([name, value]) => (value === true ? `--${name}` : `--${name}=${value}`)),
    ...extensions.flatMap((source) => ["--extension", existsSync(source) ? resolve(source) : source]),
    ...(noExtensions ? ["--no-extensions"] : []),
    ...(noMcp ? ["--no-mcp"] : []),
  ].filter((argument) => !argument.startsWith("--agent-dir=")); // Pi has put this one in the environment.
}

function childHost(pi: ExtensionAPI, { ctx }: Session): ChildHost {
  return {
    host: "pi",
    program: [...ownProgram(), ...inheritedArguments()],
    env: process.env as Variables,
    model: ctx.model && `${ctx.model.provider}/${ctx.model.id}`,
    thinking: ctx.thinkingLevel,
    parent_tools: pi.getActiveTools(),
    trusted: ctx.isProjectTrusted(),
  };
}

export function registerTask(pi: ExtensionAPI, session: Session, name: keyof typeof TOOLS): void {
  const tool: ToolDefinition = {
    name,
    label: name,
    description: TOOLS[name].description,
    parameters: { type: "object", properties: TOOLS[name].properties, required: ["subagent_type", "prompt"] },
    async execute(callId, parameters, signal, onUpdate, ctx): Promise<AgentToolResult<Omit<TaskResult, "text">>> {
      const input = parameters as Input;
      const { text, ...details } = await session.request(
        {
          type: "task",
          session: session.id,
          call_id: callId,
          agent: input.subagent_type,
          prompt: input.prompt,
          description: input.description,
          cwd: ctx.cwd,
          asked: input.background === undefined ? undefined : input.background ? "background" : "foreground",
          always_background: name === "task_bg",
          follow_up: input.task_id,
          isolate: input.isolate,
          runner: { kind: "child", ...childHost(pi, session) },
        },
        { signal, onProgress: ({ text }) => onUpdate?.({ content: [{ type: "text", text }], details: undefined }) },
      );
      return { content: [{ type: "text", text }], details, isError: details.is_error };
    },
    renderCall(parameters, theme): TruncatedText {
      // The arguments may still be arriving.
      const { subagent_type = "", description, prompt = "" } = parameters as Partial<Input>;
      const subject = replaceControlCharacters(`${subagent_type}: ${description ?? prompt}`);
      return new TruncatedText(`${theme.fg("toolTitle", theme.bold(name))} ${subject}`, 0, 0);
    },
  };
  pi.registerTool(tool);
}

/** In a subagent. It asks at each call, since a task can move to the background at any time. */
export async function checkTool(session: Session, tool: string): Promise<ToolCallEventResult | undefined> {
  // Pi blocks the call if this throws.
  const reason = await session.request({ type: "check_tool", session: session.id, tool });
  return reason === null ? undefined : { block: true, reason };
}

/** Shows one question at a time, since a second dialog would replace the first. */
export function answerQuestions(session: Session): void {
  const open = new Map<number, AbortController>();
  let queue = Promise.resolve();
  const ask = async (question: Question, signal: AbortSignal): Promise<string | undefined> => {
    if (signal.aborted || session.closed) return undefined;
    const { ui } = session.ctx;
    const dialog = { signal, timeout: question.timeout_ms || undefined };
    const { title, options } = question;
    return options.length > 0 ? ui.select(title, options, dialog) : ui.input(title, undefined, dialog);
  };
  session.on("question", ({ id, question }) => {
    const closed = new AbortController();
    open.set(id, closed);
    queue = queue.then(async () => {
      const choice = await ask(question, closed.signal).catch(() => undefined);
      open.delete(id);
      session.client.tell({ type: "answer", question: id, choice: choice ?? null });
    });
  });
  session.on("question_closed", ({ id }) => open.get(id)?.abort());
}
