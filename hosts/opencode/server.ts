// The server plugin: background commands, subagents and their results. It needs no TUI.
import type { Hooks, PluginInput, PluginModule } from "@opencode-ai/plugin";
import type { Config, Event, Part, UserMessage } from "@opencode-ai/sdk/v2";
import { messageOf } from "../client.ts";
import { TEXTS } from "../texts.ts";
import { Api } from "./api.ts";
import { defineBash, Shell } from "./bash.ts";
import { Bridge } from "./bridge.ts";
import type { Conversation } from "./headless.ts";
import { runTend } from "./run.ts";
import type { Session } from "./session.ts";

/** `tend opencode` after `tend setup opencode` loads this file twice, by two paths. */
const shared = globalThis as { tendForOpenCode?: Bridge };

/** What OpenCode would send to the model if `/task` were not answered here. It never is. */
const TASK_COMMAND = { template: "/task", description: TEXTS.commandTask };

/** Shows the answer as a message that the model never reads. */
async function answerTask(session: Session, words: string, bridge: Bridge): Promise<never> {
  const { variables } = await session.open();
  const { text } = await runTend(["__slash", "task", words], session.api.directory, variables);
  const show = (): Promise<unknown> => session.say([{ type: "text", text, ignored: true }], true);
  // Any message to a busy session costs a model request.
  if (session.busy)
    session
      .whenIdle()
      .then(show)
      .catch((error: unknown) => bridge.warn(messageOf(error)));
  else await show();
  // Only an error keeps OpenCode from calling the model.
  throw new Error(text);
}

/** The hooks around each of the model's steps. */
function stepHooks(bridge: Bridge, sessionOf: (id: string) => Session): Hooks {
  return {
    "chat.message": ({ sessionID }, { message, parts }) =>
      sessionOf(sessionID).notices.withPrompt(message as UserMessage, parts as Part[]),

    "chat.params": async ({ sessionID, agent }) => {
      const session = sessionOf(sessionID);
      // Titles are asked for beside the conversation.
      if (agent !== session.lastPrompt?.agent) return;
      session.beginStep();
      await bridge.run?.stepBegins(session);
    },

    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const session = sessionOf(sessionID);
      session.hasCalledTools = true;
      session.notices.stopHolding();
      await bridge.run?.removeMarker(sessionID);
      const refusal = session.isTask && (await bridge.client.request({ type: "check_tool", session: sessionID, tool }));
      if (refusal) throw new Error(refusal);
      session.calls.set(callID, args);
    },

    "tool.execute.after": async ({ sessionID, callID }) => {
      const session = sessionOf(sessionID);
      session.calls.delete(callID);
      if (session.calls.size === 0) await session.notices.store(false);
    },

    "experimental.text.complete": async ({ sessionID }) => bridge.run?.textEnded(sessionOf(sessionID)),

    "experimental.chat.messages.transform": async (_input, { messages }) =>
      bridge.run?.beforeRequest(messages as Conversation),
  };
}

async function server(input: PluginInput): Promise<Hooks> {
  shared.tendForOpenCode ??= new Bridge();
  const bridge = shared.tendForOpenCode;
  if (bridge.folders.has(input.directory)) return {};
  const api = new Api(input);
  bridge.folders.set(api.directory, api);
  // Starts the supervisor, for the TUI plugin to attach to.
  bridge.client.tell({ type: "confirm", notices: [] });

  const sessionOf = (id: string): Session => bridge.session(id, api);
  let config: Config = {};
  let shell: Shell | undefined;
  return {
    ...stepHooks(bridge, sessionOf),
    tool: bridge.tasks.tools(sessionOf, () => config),
    event: async ({ event }) => bridge.observe(event as Event, api),

    config: async (loaded) => {
      config = loaded as Config;
      shell = new Shell(config.shell);
      config.shell = shell.wrapper ?? config.shell;
      config.command = { task: TASK_COMMAND, ...config.command };
    },

    "tool.definition": async ({ toolID }, definition) => {
      if (toolID !== "bash") bridge.tasks.define(toolID, definition);
      else if (shell?.wrapper) defineBash(definition);
    },

    "shell.env": async ({ sessionID, callID }, { env }) => {
      if (!sessionID || !callID) return void Object.assign(env, shell?.plainVariables());
      const session = sessionOf(sessionID);
      Object.assign(env, await shell?.variables(session, callID, env.PATH));
    },

    "command.execute.before": async ({ command, sessionID, arguments: words }) => {
      if (command === "task" && config.command?.task === TASK_COMMAND)
        await answerTask(sessionOf(sessionID), words, bridge);
    },

    // Also called when settings are reloaded, which stops nothing.
    dispose: async () => {
      const isFirst = bridge.folders.keys().next().value === api.directory;
      if (bridge.run && isFirst) await bridge.quit();
      bridge.folders.delete(api.directory);
    },
  };
}

export default { id: "tend", server } satisfies PluginModule;
