// The `bash` tool and `!` commands, run under a keeper and reported as Pi's own would be.
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import {
  type AgentToolResult,
  type BashOperations,
  type BashToolDetails,
  type ContextEvent,
  createBashToolDefinition,
  createLocalBashOperations,
  DEFAULT_MAX_BYTES,
  DEFAULT_MAX_LINES,
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
  getShellConfig,
  truncateTail,
} from "@earendil-works/pi-coding-agent";
import { Interrupted, type RequestOptions, Unavailable, type Variables } from "../client.ts";
import type { Run, RunResult, Truncation } from "../protocol.ts";
import { TEXTS } from "../texts.ts";
import type { Session } from "./session.ts";

type Input = { command: string; timeout?: number; background?: boolean };
type Result = AgentToolResult<BashToolDetails | undefined>;
type ShellSettings = { shellPath?: string; commandPrefix?: string };

function shellSettings(pi: ExtensionAPI): ShellSettings {
  const { shellPath, shellCommandPrefix } = pi.getSettings();
  return { shellPath: shellPath?.replace(/^~(?=\/|$)/, homedir), commandPrefix: shellCommandPrefix || undefined };
}

/** What Pi gives its own commands, for which it exports no function. */
function environment(ctx?: ExtensionContext): Variables {
  const path = process.env.PATH ?? "";
  const tools = join(getAgentDir(), "bin");
  const sessionVariables = ctx && {
    PI_SESSION_ID: ctx.sessionManager.getSessionId(),
    PI_SESSION_FILE: ctx.sessionManager.getSessionFile(),
    PI_PROVIDER: ctx.model?.provider,
    PI_MODEL: ctx.model?.id,
    PI_REASONING_LEVEL: ctx.thinkingLevel,
  };
  const PATH = path.split(delimiter).includes(tools) ? path : [tools, path].filter(Boolean).join(delimiter);
  // JSON leaves out the ones that are undefined.
  return { ...process.env, PATH, ...sessionVariables } as Variables;
}

/** Undefined if tend cannot run at all. */
async function run(
  session: Session,
  call: Omit<Run, "session">,
  options: RequestOptions,
): Promise<RunResult | undefined> {
  try {
    return await session.request({ type: "run", session: session.id, ...call }, options);
  } catch (error) {
    if (error instanceof Unavailable) return undefined;
    throw error instanceof Interrupted ? new Error(`${error.message}. ${TEXTS.bashInterrupted}`) : error;
  }
}

function details(output: string, cut: Truncation | null): BashToolDetails | undefined {
  if (!cut) return undefined;
  const content = output.replace(/\n$/, "");
  const truncation = {
    content,
    truncated: true,
    truncatedBy: cut.by_lines ? ("lines" as const) : ("bytes" as const),
    totalLines: cut.total_lines,
    totalBytes: cut.total_bytes,
    outputLines: cut.shown_lines,
    outputBytes: cut.shown_bytes - (output.length - content.length),
    lastLinePartial: cut.partial_line,
    firstLineExceedsLimit: false,
    maxLines: DEFAULT_MAX_LINES,
    maxBytes: DEFAULT_MAX_BYTES,
  };
  return { truncation, fullOutputPath: cut.log_path ?? undefined, fullOutputError: cut.log_error ?? undefined };
}

function toolResult(result: RunResult): Result {
  // Pi's own tool throws when there is no exit code, which is what rejects a script's call.
  if (result.is_error && result.exit_code === null) throw new Error(result.text);
  const reply: Result = {
    content: [{ type: "text", text: result.text }],
    details: details(result.output, result.truncation),
    ...(result.is_error && { isError: true }),
  };
  if (result.exit_code === null) return reply;
  const truncated = result.raw === null ? result.truncation !== null : result.raw_truncated;
  const { log_path, log_error } = (truncated && result.truncation) || {};
  const structuredContent = {
    output: result.raw ?? result.output,
    truncated,
    ...(log_path && { full_output_path: log_path }),
    ...(log_error && { full_output_error: log_error }),
    exit_code: result.exit_code,
    wall_time_seconds: Math.round(result.duration_ms / 100) / 10,
  };
  return { ...reply, structuredContent };
}

export function registerBash(pi: ExtensionAPI, session: Session): void {
  const builtIn = createBashToolDefinition(session.ctx.cwd);
  const background = { type: "boolean", description: TEXTS.bashBackground };
  pi.registerTool({
    ...builtIn,
    // It stays off for a user who has turned Pi's own off.
    defaultActive: false,
    description: `${builtIn.description} ${TEXTS.bashDescription}`,
    promptGuidelines: [
      ...(builtIn.promptGuidelines ?? []),
      TEXTS.guidelineResults,
      TEXTS.guidelineJobs,
      TEXTS.guidelineServers,
    ],
    parameters: { ...builtIn.parameters, properties: { ...builtIn.parameters.properties, background } },
    async execute(callId, input: Input, signal, onUpdate, ctx): Promise<Result> {
      const settings = shellSettings(pi);
      const call: Omit<Run, "session"> = {
        // Pi numbers a script's calls below the call that runs the script.
        origin: /\/\d+$/.test(callId) ? "script" : "model",
        call_id: callId,
        command: input.command,
        background: input.background,
        timeout: input.timeout,
        prefix: settings.commandPrefix,
        shell: getShellConfig(settings.shellPath).shell,
        cwd: ctx.cwd,
        env: environment(ctx),
      };
      onUpdate?.({ content: [], details: undefined });
      const result = await run(session, call, {
        signal,
        onProgress: ({ text, truncation }) =>
          onUpdate?.({ content: [{ type: "text", text }], details: details(text, truncation) }),
      });
      if (result) return toolResult(result);
      return createBashToolDefinition(call.cwd, settings).execute(callId, input, signal, onUpdate, ctx);
    },
  });
}

export function userOperations(pi: ExtensionAPI, session: Session, command: string): BashOperations {
  const { shellPath, commandPrefix: prefix } = shellSettings(pi);
  return {
    async exec(prefixed, cwd, options) {
      const append = ({ text }: { text: string }): void => options.onData(Buffer.from(text));
      const shell = getShellConfig(shellPath).shell;
      const call = { origin: "user", command, prefix, shell, cwd, env: environment() } as const;
      const result = await run(session, call, { signal: options.signal, onProgress: append });
      if (!result) return createLocalBashOperations({ shellPath }).exec(prefixed, cwd, options);
      append(result);
      return { exitCode: result.exit_code };
    },
  };
}

/** Cuts `bash` results that an older tool stored whole. One within twice the limit has been cut already. */
export function trimOversizedResults({ messages }: ContextEvent): void {
  for (const message of messages) {
    if (message.role !== "toolResult" || message.toolName !== "bash") continue;
    for (const part of message.content) {
      if (part.type !== "text" || part.text.length <= 2 * DEFAULT_MAX_BYTES) continue;
      part.text = `${truncateTail(part.text).content}\n\n${TEXTS.bashTrimmed}`;
    }
  }
}
