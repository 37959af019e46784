// Who may start a subagent, and what it may do: the same as with OpenCode's built-in `task` tool.
import type { ToolContext } from "@opencode-ai/plugin";
import type { Agent, Config, PermissionRule, Session as SessionInfo } from "@opencode-ai/sdk/v2";
import { TEXTS } from "../texts.ts";
import type { Session } from "./session.ts";

export type Grant = { agent: Agent; rules: PermissionRule[] };

const deny = (permission: string): PermissionRule => ({ permission, pattern: "*", action: "deny" });

async function depthOf(session: Session): Promise<number> {
  let depth = 0;
  for (let { parentID } = await session.info(); parentID; depth++) {
    ({ parentID } = await session.api.get<SessionInfo>(`/session/${parentID}`));
  }
  return depth;
}

function childRules(parent: SessionInfo, agent: Agent, config: Config): PermissionRule[] {
  const inherited = (parent.permission ?? []).filter(
    (rule) => rule.permission === "external_directory" || rule.action === "deny",
  );
  const unlessMentioned = ["todowrite", "task"].filter((name) => !agent.permission.some((r) => r.permission === name));
  const added = [...unlessMentioned, ...(config.experimental?.primary_tools ?? [])];
  // `task_bg` asks for the `task` permission anyway. This rule only hides a tool that cannot work.
  return [...inherited, ...added.map(deny), ...(added.includes("task") ? [deny("task_bg")] : [])];
}

/** Asks the user where the rules say so, and throws where they refuse. */
export async function authorize(
  session: Session,
  context: ToolContext,
  config: Config,
  call: { subagent_type: string; description?: string },
): Promise<Grant> {
  const deepest = config.subagent_depth ?? 1;
  if ((await depthOf(session)) >= deepest) throw new Error(TEXTS.taskTooDeep.replace("{depth}", String(deepest)));

  const { subagent_type, description } = call;
  // Set when the user named an agent with `@`.
  if (!(context as { extra?: { bypassAgentCheck?: boolean } }).extra?.bypassAgentCheck) {
    const metadata = { description, subagent_type };
    await context.ask({ permission: "task", patterns: [subagent_type], always: ["*"], metadata });
  }

  const agents = await session.api.agents();
  const agent = agents.find(({ name }) => name === subagent_type);
  if (agent) return { agent, rules: childRules(await session.info(), agent, config) };
  const names = agents.filter(({ mode, hidden }) => mode !== "primary" && !hidden).map(({ name }) => name);
  const known = TEXTS.taskUnknownAgent.replace("{agents}", () => names.join(", "));
  throw new Error(known.replace("{agent}", () => JSON.stringify(subagent_type)));
}
