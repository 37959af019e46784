import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import type { Step } from "../support/model.ts";
import { bash, type ClaudeLaunch, configureClaude, install, printClaude, terminalClaude, WAYS } from "./driver.ts";

const ALLOWED = { permissions: { allow: ["Bash"] } };
const SANDBOX = { sandbox: { enabled: true, failIfUnavailable: true, autoAllowBashIfSandboxed: false } };

async function results(box: Box, launch: ClaudeLaunch, ...steps: Step[]) {
  const script = box.model.script(...steps);
  const { code, stderr } = await printClaude(box, script, launch);
  assert.equal(code, 0, stderr);
  return script.requests.items.slice(1).map((request) => request.results[0]);
}

for (const sandboxed of [false, true]) {
  test(`rules, folders and exit codes are those of plain Claude Code (sandbox: ${sandboxed})`, async (t) => {
    const box = await Box.open(t);
    const permissions = {
      allow: ["Bash(touch:*)", "Bash(./probe)"],
      ask: ["Bash(mv:*)"],
      deny: ["Bash(cp:*)"],
    };
    configureClaude(box, { permissions, ...(sandboxed ? SANDBOX : {}) });
    box.write("sub/file", "");
    box.write("probe", "#!/bin/sh\necho out; echo err >&2; touch ~/x 2>/dev/null || echo confined; exit 7\n", 0o755);
    const steps = ["touch a", "mv a b", "cp a c", "./probe", "cd sub", "pwd"].map((it) => bash(it));
    const plain = await results(box, { program: ["claude"] }, ...steps);
    assert.deepEqual(
      plain.map((result) => result.isError),
      [false, true, true, true, false, false],
    );
    assert.equal(plain[3].text.includes("confined"), sandboxed);
    assert.equal(plain[5].text, box.path("sub"));
    for (const way of WAYS) assert.deepEqual(await results(box, await install(box, way), ...steps), plain, way);
    assert.ok(!existsSync(box.path("b")) && !existsSync(box.path("c")));
  });
}

for (const way of WAYS) {
  test(`a command runs once, under a keeper and the user's own prefix (${way})`, async (t) => {
    const box = await Box.open(t);
    const prefix = box.write("~/my prefix", '#!/bin/bash\nexport SEEN="x$SEEN$1"; exec "$SHELL" -c "$2"\n', 0o755);
    configureClaude(box, { ...ALLOWED, env: { CLAUDE_CODE_SHELL_PREFIX: `${prefix} -f` } });
    const launch = await install(box, way);
    for (const shell of ["/bin/bash", "/usr/bin/zsh"]) {
      box.write("runs", "");
      const command = bash("echo >>runs; printenv SEEN TEND_HOST TEND_JOB; readlink /proc/$$/exe; which pbb");
      const [{ text }] = await results(box, { ...launch, env: { SHELL: shell } }, command);
      assert.match(text, new RegExp(`^x-f\\nclaude\\n\\d+-\\S+\\n\\S*${shell}\\n\\S+/bin/pbb$`));
      assert.equal(box.read("runs"), "\n");
    }
  });

  for (const ending of ["/exit", "SIGHUP", "SIGKILL"]) {
    if (way === "hooks" && ending !== "SIGKILL") continue;
    test(`nothing is left after ${ending}, with no guard above (${way})`, async (t) => {
      const box = await Box.open(t);
      configureClaude(box, ALLOWED);
      const terminal = await terminalClaude(box, await install(box, way));
      const all = [box.witness(), box.witness(), box.witness(), box.witness()];
      const [amp, detached, native, ours] = all.map((witness) => witness.sleeper);
      box.write("leak", `nohup ${amp} >/dev/null 2>&1 &\nenv -i setsid ${detached} >/dev/null 2>&1 &\n`);
      box.write("serve", `setsid ${native} & wait`);
      box.write("job", ours);
      const script = box.model.script(
        bash("sh leak"),
        bash("sh serve", { run_in_background: true }),
        bash("tend run --background -- sh job"),
        "all started",
      );
      await terminal.submit(script.prompt);
      assert.match((await script.request(1)).news, /still running as bg001/);
      await terminal.shows("all started");
      for (const witness of all) assert.ok(await witness.alive());
      if (ending === "/exit") {
        await terminal.submit(ending);
        await terminal.shows(/Exit and stop/i);
        await terminal.press("Enter");
      } else process.kill(await terminal.pid(), ending);
      for (const witness of all) await witness.gone();
    });
  }
}

test("`tend claude` also ends what an MCP server detaches", async (t) => {
  const box = await Box.open(t);
  const [detached, command] = [box.witness(), box.witness()];
  configureClaude(box, ALLOWED);
  const server = { command: "sh", args: ["-c", `setsid ${detached.sleeper} >/dev/null 2>&1 </dev/null &`] };
  const terminal = await terminalClaude(box, { args: ["--mcp-config", JSON.stringify({ mcpServers: { server } })] });
  box.write("work", `echo $CLAUDE_PID >pid; ${command.sleeper}`);
  await terminal.submit(box.model.script(bash("sh work")).prompt);
  await Promise.all([detached.started(), command.started()]);
  process.kill(Number(box.read("pid")), "SIGKILL");
  await Promise.all([detached.gone(), command.gone()]);
});

test("Esc ends the command in front and all below it, and no job", async (t) => {
  const box = await Box.open(t);
  const [job, front] = [box.witness(), box.witness()];
  configureClaude(box, ALLOWED);
  box.write("job", job.sleeper);
  box.write("front", `trap '' TERM; (setsid ${front.sleeper} &); sleep 300`);
  const terminal = await terminalClaude(box);
  await terminal.submit(box.model.script(bash("tend run --background -- sh job"), bash("sh front")).prompt);
  await front.started();
  await terminal.press("Escape");
  await front.gone();
  assert.ok(await job.alive());
});

test("in the sandbox, kill -9 leaves nothing and a job is refused with the reason", async (t) => {
  const box = await Box.open(t);
  const detached = box.witness();
  configureClaude(box, { ...ALLOWED, sandbox: { ...SANDBOX.sandbox, filesystem: { allowWrite: [box.root] } } });
  box.write("work", `setsid ${detached.sleeper} & wait`);
  const terminal = await terminalClaude(box, await install(box, "mod"));
  const script = box.model.script(bash("tend run --background -- touch ran"), bash("sh work"));
  await terminal.submit(script.prompt);
  assert.match((await script.request(1)).news, /sandbox/);
  await detached.started();
  process.kill(await terminal.pid(), "SIGKILL");
  await detached.gone();
  assert.ok(!existsSync(box.path("ran")));
});

test("a user's hook keeps its input, its streams and its exit code", async (t) => {
  const box = await Box.open(t);
  const command = "grep -q forbidden && { echo ignored; echo not today >&2; exit 2; }; true";
  configureClaude(box, { ...ALLOWED, hooks: { PreToolUse: [{ hooks: [{ type: "command", command }] }] } });
  const [refused, allowed] = await results(box, {}, bash("echo forbidden"), bash("echo fine"));
  assert.match(refused.text, /: not today\s*$/);
  assert.deepEqual(allowed, { text: "fine", isError: false });
});

test("the plugins pass Claude Code's own validation, and setup can be taken back", async (t) => {
  const box = await Box.open(t);
  configureClaude(box, ALLOWED);
  const before = box.read("~/.claude/settings.json");
  await install(box, "mod");
  for (const file of ["plugin.json", "marketplace.json", "../blocked-tools/.claude-plugin/plugin.json"]) {
    const path = box.path(`~/.local/share/tend/current/claude/.claude-plugin/${file}`);
    const { code, stdout } = await box.run(["claude", "plugin", "validate", path]);
    assert.equal(code, 0, stdout);
    assert.match(stdout, /Validation passed\n/);
  }
  await box.run(["tend", "setup", "claude", "--remove"]);
  assert.equal(box.read("~/.claude/settings.json"), before);
});
