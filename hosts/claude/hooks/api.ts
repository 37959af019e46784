// The part of Claude Code's mod interface that the mod uses. Claude Code publishes no package of its types.

type Piece = { stream: "stdout" | "stderr"; text: string };
type Variables = Record<string, string>;

export type Engine = {
  plugin: { root: string };
  fs: { exists(path: string): Promise<boolean> };
  env: {
    get(name: string): Promise<string | undefined>;
    set(name: string, value: string | undefined): Promise<{ deny?: string }>;
  };
  session: { id(): Promise<string>; cwd(): Promise<string>; root(): Promise<string> };
  process: {
    hookEnv(): Promise<Variables>;
    run(argv: string[], init: { env: Variables; timeoutMs?: number }): Promise<{ stdout: string; stderr: string }>;
    spawn(request: { argv: string[]; env: Variables; input: string }): AsyncIterable<Piece>;
    open(request: { argv: string[]; env: Variables }): Promise<{ token: unknown }>;
    send(request: { token: unknown; text: string }): Promise<void>;
    read(request: { token: unknown }): Promise<Piece | { exit: unknown }>;
  };
  prompt: { submit(prompt: { text: string; wait: boolean }): Promise<{ drop?: string }> };
  command: { register(command: { name: string; description: string; immediate: true }): Promise<unknown> };
  tool: { call(call: { tool: "TaskStop"; task_id: string }): Promise<unknown> };
  ui: {
    log(text: string): void;
    toast(text: string): void;
    status(text: string | undefined): void;
    ask(question: string, options: string[]): Promise<string>;
  };
};

export type Spawn = {
  tool_use_id: string;
  subagentType: string;
  prompt: string;
  description: string;
  background: boolean;
  parentAgentId?: string;
  isTeammate?: true;
  workflow?: unknown;
  resume?: { agentId: string };
};

export type Spawned = { agentId?: string; deny?: string };

export type TurnEnd = {
  agentId?: string;
  answer: string;
  reason: "answer" | "aborted" | "refusal" | "error";
  usage?: Record<`${"input" | "output" | "cache_read_input" | "cache_creation_input"}_tokens`, number>;
};

/** Each event's input and result. */
type Events = {
  "session.start": [{ isInteractive: boolean }, unknown];
  "prompt.submit": [{ context?: string[] }, { drop?: string }];
  "turn.start": [{ agentId?: string }, unknown];
  "turn.complete": [TurnEnd, unknown];
  "tool.check": [{ tool: string; agentId?: string }, { decision: "allow" | "ask" | "deny"; reason?: string }];
  "command.run": [{ command: string; args: string }, { text?: string; isTextDisplayOnly?: true }];
  "agent.spawn": [Spawn, Spawned];
  "tool.call": [
    { tool: string; agentId?: string; subagent_type?: string; questions?: { question: string }[] },
    { deny?: string; context?: string[] },
  ];
};

export type Next<E extends keyof Events> = (input: Events[E][0]) => Promise<Events[E][1]>;
type Hook<E extends keyof Events> = ($: Engine, input: Events[E][0], next: Next<E>) => Promise<Events[E][1]>;

export type On = {
  <E extends keyof Events>(event: E, hook: Hook<E>): void;
  <E extends keyof Events>(event: E, matcher: { [K in keyof Events[E][0]]?: string | RegExp }, hook: Hook<E>): void;
};
