// `tend task run` against each real host.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { configureClaude } from "../claude/driver.ts";
import { configureCodex, exec } from "../codex/driver.ts";
import { configureOpenCode } from "../opencode/opencode.ts";
import { Box } from "../support/box.ts";
import type { Call } from "../support/model.ts";
import { configurePi } from "../support/pi.ts";
import { parentOf } from "../support/processes.ts";
import { CONFIGURE, configureTend, finished, offered, runTask } from "./support.ts";

type Host = {
  /** The most generous settings that a user could have. */
  configure(box: Box): void;
  read(path: string): Call;
  write(path: string): Call;
  run(command: string): Call;
};

const HOSTS: Record<keyof typeof CONFIGURE, Host> = {
  pi: {
    configure: configurePi,
    read: (path) => ({ tool: "read", input: { path } }),
    write: (path) => ({ tool: "write", input: { path, content: "x" } }),
    run: (command) => ({ tool: "bash", input: { command } }),
  },
  opencode: {
    configure: (box) => configureOpenCode(box, { permission: { "*": "allow" } }),
    read: (filePath) => ({ tool: "read", input: { filePath } }),
    write: (filePath) => ({ tool: "write", input: { filePath, content: "x" } }),
    run: (command) => ({ tool: "bash", input: { command, description: "Run" } }),
  },
  claude: {
    configure: (box) => configureClaude(box, { permissions: { defaultMode: "acceptEdits", allow: ["Bash", "Write"] } }),
    read: (file_path) => ({ tool: "Read", input: { file_path } }),
    write: (file_path) => ({ tool: "Write", input: { file_path, content: "x" } }),
    run: (command) => ({ tool: "Bash", input: { command } }),
  },
  codex: {
    configure(box) {
      configureCodex(box, { tables: '[mcp_servers."a-shell"]\ncommand = "tend"\nargs = ["mcp", "--shell"]' });
      box.write("~/.codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")');
    },
    read: (path) => exec(`cat ${path}`),
    write: (path) => exec(`apply_patch <<'END'\n*** Begin Patch\n*** Add File: ${path}\n+x\n*** End Patch\nEND`),
    run: (command) => exec(command),
  },
};

for (const [name, host] of Object.entries(HOSTS)) {
  test(`${name} answers read-only by default, lists denials, and resumes with a wider grant`, async (t) => {
    const box = await Box.open(t);
    host.configure(box);
    box.write("~/.pi/agent/agents/helper.md", '---\nname: helper\n---\nSpeak of {env:HOME} "plainly".\n');
    const [note, written, touched] = [
      box.write("note.txt", "a marked line\n"),
      box.path("written"),
      box.path("touched"),
    ];
    const first = box.model.script(host.read(note), host.write(written), host.run(`touch ${touched}`), "all done");

    const task = await runTask(box, "--host", name, "--agent", "helper", first.prompt);
    assert.deepEqual([task.code, task.status, task.result], [0, "completed", "all done"], task.error?.message);
    assert.deepEqual([task.usage.input_tokens, task.usage.output_tokens], [40, 20]);
    assert.match(task.denied.join(), /writ/i);
    const request = await first.request(1);
    assert.match(request.news, /a marked line/);
    assert.match(JSON.stringify(request.body), /Speak of \{env:HOME\} \\"plainly\\"/);
    assert.doesNotMatch(offered(request).join(), /mcp|task|Agent/);
    assert.deepEqual([written, touched].filter(existsSync), []);

    configureTend(box, { subagents: { grants: { helper: "full" } } });
    const second = box.model.script(host.write(written), host.run(`touch ${touched}`), "done again");
    const resumed = await runTask(box, "--resume", task.id, "--agent", "helper", second.prompt);
    assert.deepEqual([resumed.result, resumed.denied], ["done again", []], resumed.error?.message);
    assert.equal(resumed.usage.input_tokens, 30);
    assert.ok((await second.request(0)).history.includes(first.prompt));
    assert.deepEqual([written, touched].filter(existsSync), [written, touched]);
  });

  test(`${name}'s provider error fails the task with its cause`, async (t) => {
    const box = await Box.open(t);
    host.configure(box);
    const task = await runTask(box, "--host", name, box.model.script({ status: 400 }).prompt);
    assert.deepEqual([task.code, task.status], [1, "error"]);
    assert.match(task.error.message, /scripted failure/);
  });
}

test("a grant to write does not run commands, and the user's own rules still hold", async (t) => {
  const box = await Box.open(t);
  configureOpenCode(box, { permission: { read: { "*": "allow", "*secret*": "ask" } } });
  configureTend(box, { subagents: { grants: { "*": "write" } } });
  const { read, write } = HOSTS.opencode;
  const script = box.model.script(write(box.path("written")), read(box.write("secret.txt", "hidden")), "done");
  const task = await runTask(box, "--host", "opencode", script.prompt);
  assert.deepEqual([task.result, task.denied], ["done", [`read: ${box.path("secret.txt")}`]]);
  assert.deepEqual(offered(await script.request(0)), ["edit", "glob", "grep", "read", "write"]);
  assert.equal(box.read("written"), "x");
});

test("even a full grant leaves the user's rules in force, and skips no permission", async (t) => {
  const box = await Box.open(t);
  configureClaude(box, { permissions: { defaultMode: "bypassPermissions", ask: ["Bash(touch:*)"] } });
  configureTend(box, { subagents: { grants: { "*": "full" } } });
  const { run, write } = HOSTS.claude;
  const outside = box.path("~/outside");
  const task = await runTask(box, "--host", "claude", box.model.script(run("touch file"), write(outside)).prompt);
  assert.deepEqual(task.denied, ["Bash: touch file", `Write: ${outside}`]);
  assert.deepEqual([box.path("file"), outside].filter(existsSync), []);
});

test("tools that are blocked in the background are not offered, even under a full grant", async (t) => {
  const box = await Box.open(t);
  const security = { blocked_tools_in_bg: ["bash", "web_search", "subagent"] };
  configureTend(box, { subagents: { grants: { "*": "full" }, security } });
  for (const name of ["claude", "codex"] as const) {
    CONFIGURE[name](box);
    const script = box.model.script("done");
    await finished(box, (await runTask(box, "--host", name, "--background", script.prompt)).id);
    const tools = offered(await script.request(0)).join();
    assert.match(tools, /Read|view_image/);
    assert.doesNotMatch(tools, /Bash|exec_command|web_?search|\bAgent|multi_agent/i);
  }
});

test("Claude Code runs a project's hooks only where the user has trusted it", async (t) => {
  const box = await Box.open(t);
  configureClaude(box);
  const hooks = { SessionStart: [{ hooks: [{ type: "command", command: "touch hooked" }] }] };
  for (const [folder, runsHook] of [
    [box.project, true],
    [box.path("~/elsewhere"), false],
  ] as const) {
    box.write(`${folder}/.claude/settings.json`, { hooks });
    const { code } = await box.run(["tend", "task", "run", "--host", "claude", "Hello"], { cwd: folder });
    assert.deepEqual([code, existsSync(`${folder}/hooked`)], [0, runsHook]);
  }
});

test("a host that takes one prompt gets a follow-up when its turn ends", async (t) => {
  const box = await Box.open(t);
  configureClaude(box);
  const { promise: sent, resolve } = Promise.withResolvers<string>();
  const [first, second] = [box.model.script(() => sent), box.model.script("second answer")];
  const { id } = await runTask(box, "--host", "claude", "--background", first.prompt);
  await first.request(0);
  await runTask(box, "--resume", id, `/clear\n${second.prompt}`);
  resolve("first answer");
  const task = await finished(box, id);
  assert.deepEqual([task.result, task.usage.input_tokens], ["first answer\n\nsecond answer", 20]);
  assert.ok((await second.request(0)).history.includes(first.prompt));
});

test("a host that is missing or exits at once fails with the cause and frees its slot", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { subagents: { max_running: 1 } });
  box.env.PATH = `${box.root}/bin`;
  const cause = async () => (await runTask(box, "--host", "pi", "Hello")).error.message;
  assert.match(await cause(), /pi was not found/);
  box.write("../bin/pi", "#!/bin/sh\nprintf 'no licence' >&2; exit 3", 0o755);
  assert.equal(await cause(), "pi exited with code 3: no licence");
  box.write("../bin/pi", "#!/bin/sh\n", 0o755);
  assert.equal(await cause(), "pi exited before it had answered");
});

test("an unknown agent lists the valid ones, and a broken file is named", async (t) => {
  const box = await Box.open(t);
  box.write("~/.pi/agent/agents/scout.md", "\ufeff---\r\nname: scout\r\n---\r\nLook.\r\n");
  box.write("~/.pi/agent/agents/general.md", "---\ntools: [read\n---\n");
  box.write(".pi/agents/untrusted.md", "---\nname: untrusted\n---\n");
  const refusal = async (agent: string) =>
    (await box.run(["tend", "task", "run", "--host", "pi", "--agent", agent, "Hello"])).stderr;
  assert.match(await refusal("untrusted"), /no agent "untrusted"; use one of scout, general/);
  assert.match(await refusal("general"), /general\.md is unusable/);
  assert.deepEqual(await box.jobs(), []);
});

test("a task's time limit starts when it leaves the queue", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { subagents: { max_running: 1, security: { timeout_per_task_ms: 500 } } });
  box.write("../bin/pi", "#!/bin/sh\nexec sleep 300", 0o755);
  const start = () => runTask(box, "--host", "pi", "--background", "Hello");
  const ids = [(await start()).id, (await start()).id];
  const [first, second] = await Promise.all(ids.map((id) => finished(box, id)));
  assert.match(second.error.message, /timeout_per_task_ms/);
  assert.ok(Date.parse(second.ended_at) - Date.parse(first.ended_at) >= 400);
});

test("a queued task gets the slot of a holder whose keeper was killed", async (t) => {
  const box = await Box.open(t);
  configureClaude(box);
  configureTend(box, { subagents: { max_running: 1 } });
  const stuck = box.model.script(() => new Promise(() => {}));
  const holder = await runTask(box, "--host", "claude", "--background", stuck.prompt);
  const queued = await runTask(box, "--host", "claude", "--background", box.model.script("my turn").prompt);
  assert.ok(queued.queued);
  await stuck.request(0);
  process.kill(parentOf(holder.pid), "SIGKILL");
  assert.equal((await finished(box, queued.id)).result, "my turn");
  assert.equal((await finished(box, holder.id)).outcome, "lost");
});
