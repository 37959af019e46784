// The MCP server under the official inspector and each real host.
import assert from "node:assert/strict";
import { test } from "node:test";
import { CONFIGURE } from "../agents/support.ts";
import { configureClaude, printClaude, terminalClaude } from "../claude/driver.ts";
import { configureCodex, execCodex } from "../codex/driver.ts";
import { configureOpenCode, runOpenCode } from "../opencode/opencode.ts";
import { Box } from "../support/box.ts";
import type { Call, Script } from "../support/model.ts";
import { printPi } from "../support/pi.ts";
import type { Ended } from "../support/processes.ts";

const SERVER = { command: "tend", args: ["mcp", "--shell"] };

const CLAUDE_ARGS = ["--mcp-config", JSON.stringify({ mcpServers: { tend: SERVER } })];

type Host = {
  call(tool: string, input: object): Call;
  run(box: Box, script: Script): Promise<Ended>;
  /** Whom it delegates to. Without one, that is the host itself. */
  child?: keyof typeof CONFIGURE;
};

const prefixed = (prefix: string) => (tool: string, input: object) => ({ tool: prefix + tool, input });

const HOSTS: Record<string, Host> = {
  pi: {
    call: prefixed("mcp__tend__"),
    run(box, script) {
      box.write("~/.pi/agent/mcp.json", { mcpServers: { tend: { ...SERVER, exposure: "direct" } } });
      return printPi(box, script, { program: ["pi"] });
    },
  },
  opencode: {
    child: "codex",
    call: prefixed("tend_"),
    run(box, script) {
      configureOpenCode(box, { mcp: { tend: { type: "local", command: [SERVER.command, ...SERVER.args] } } });
      return runOpenCode(box, script, ["opencode"]);
    },
  },
  claude: {
    call: prefixed("mcp__tend__"),
    run(box, script) {
      configureClaude(box, { permissions: { allow: ["mcp__tend"] } });

      return printClaude(box, script, { program: ["claude"], args: CLAUDE_ARGS });
    },
  },
  codex: {
    call: (tool, input) => ({ tool, input, namespace: "mcp__tend" }),
    run(box, script) {
      const server = `command = "tend"\nargs = ${JSON.stringify(SERVER.args)}\ndefault_tools_approval_mode = "approve"`;
      configureCodex(box, { tables: `[mcp_servers.tend]\n${server}\nrequired = true` });
      return execCodex(box, script, { program: ["codex"] });
    },
  },
};

for (const [name, { call, run, child }] of Object.entries(HOSTS)) {
  test(`${name} delegates a task, waits for its answer, and leaves no job behind`, async (t) => {
    const box = await Box.open(t);
    if (child) CONFIGURE[child](box);
    const witness = box.witness();
    const script = box.model.script(
      call("task_bg", { prompt: box.model.script("the child's answer").prompt, host: child }),
      call("job_wait", {}),
      call("shell", { command: `setsid ${witness.sleeper}`, background: true }),
      () => witness.started().then(() => call("job_list", {})),
    );
    const { code, stderr } = await run(box, script);
    assert.equal(code, 0, stderr);
    assert.match((await script.request(1)).news, /tsk_\w+ runs in the background/);
    const { history, news } = await script.request(4);
    assert.equal(history.match(/the child's answer/g)?.length, 1, history);
    assert.match(news, /bg001 running/);
    await witness.gone();
  });
}

test("Claude Code's terminal follows a task by itself, and wakes the agent with its answer", async (t) => {
  const box = await Box.open(t);
  configureClaude(box, { permissions: { allow: ["mcp__tend"] } });
  const terminal = await terminalClaude(box, { program: ["claude"], args: CLAUDE_ARGS });
  const { promise: answer, resolve } = Promise.withResolvers<string>();
  const child = box.model.script(() => answer);
  const script = box.model.script(HOSTS.claude.call("task_bg", { prompt: child.prompt }), "delegated");
  await terminal.submit(script.prompt);
  await terminal.shows("delegated");
  resolve("the answer is 42");
  assert.match((await script.hears(/the answer is 42/)).news, /tsk_\w+: completed/);
});

test("the inspector lists the tools with schemas and annotations, and calls one", async (t) => {
  const box = await Box.open(t);
  const inspect = async (args: string[], ...request: string[]) => {
    const config = box.write("servers.json", { mcpServers: { tend: { command: box.tend, args } } });
    const argv = ["mcp-inspector", "--cli", "--config", config, "--server", "tend", "--method", ...request];
    const { code, stdout, stderr } = await box.run(argv, { env: { MCP_INSPECTOR_SECRET_STORE: "memory" } });
    assert.equal(code, 0, stderr);
    assert.doesNotMatch(stderr, /Schema portability/);
    return JSON.parse(stdout);
  };
  const { tools } = await inspect(["mcp"], "tools/list");
  const readOnly = Object.fromEntries(tools.map((tool: any) => [tool.name, tool.annotations.readOnlyHint]));
  assert.deepEqual(readOnly, { task_bg: false, job_list: true, job_output: true, job_wait: true, job_stop: false });
  for (const tool of tools) assert.deepEqual(tool.outputSchema.required, ["text"]);
  const result = await inspect(SERVER.args, "tools/call", "--tool-name", "shell", "--tool-arg", "command=echo hello");
  assert.deepEqual(result.structuredContent, { text: "hello" });
});
