import assert from "node:assert/strict";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import type { Script } from "../support/model.ts";
import { procFile } from "../support/processes.ts";
import type { Terminal } from "../support/terminal.ts";
import { bash, configureClaude, install, printClaude, terminalClaude, WAYS } from "./driver.ts";

/** `sh job` prints RESULT once the gate is open. */
async function prepare(t: { after(cleanup: () => void): void }, settings: object = {}) {
  const box = await Box.open(t);
  const gate = box.gate();
  configureClaude(box, { permissions: { allow: ["Bash"] }, ...settings });
  box.write("job", `${gate.wait}; echo RESULT`);
  return { box, gate };
}

const START = bash("tend run --background -- sh job");

/** All that the model has been told, as of one more turn. */
async function history(box: Box, terminal: Terminal): Promise<string> {
  const script = box.model.script();
  await terminal.submit(script.prompt);
  return (await script.request(0)).history;
}

const count = (text: string, part: string) => text.split(part).length - 1;

async function rest(terminal: Terminal, script: Script): Promise<void> {
  await terminal.submit(script.prompt);
  await terminal.shows(/resting[\s\S]* for \d+s/);
}

for (const way of WAYS) {
  test(`a job wakes the idle agent once, and a native one gets only the native notice (${way})`, async (t) => {
    const { box, gate } = await prepare(t);
    const native = box.gate();
    box.write("native", `${native.wait}; echo NATIVE`);
    box.write("~/.config/tend/config.jsonc", { jobs: { background_after_seconds: 0.01 } });
    const terminal = await terminalClaude(box, await install(box, way));
    const script = box.model.script(START, bash("sh native", { run_in_background: true }), "resting", "heard");
    await rest(terminal, script);
    gate.open();
    assert.match((await script.hears(/RESULT/)).news, /command="sh job"/);
    await terminal.shows("heard");
    native.open();
    await script.hears(/<status>completed/);
    const told = await history(box, terminal);
    assert.deepEqual([count(told, "RESULT"), count(told, "NATIVE"), count(told, "<status>completed")], [1, 0, 1]);
    assert.deepEqual((await box.jobs()).filter((job) => job.command === "sh native").length, 1);
  });

  test(`a result that the model has read is not sent again (${way})`, async (t) => {
    const { box } = await prepare(t);
    box.write("job", "cat go; echo RESULT");
    await box.run(["mkfifo", "go"]);
    const terminal = await terminalClaude(box, await install(box, way));
    await rest(terminal, box.model.script(START, bash("echo >go; tend wait bg001"), "resting"));
    assert.equal(count(await history(box, terminal), "RESULT"), 1);
  });

  test(`a headless run stays open for a job's result (${way})`, async (t) => {
    const { box, gate } = await prepare(t);
    const rests = () => {
      gate.open();
      return "resting";
    };
    box.write("job", `${gate.wait}; sleep 0.5; echo RESULT`);
    const script = box.model.script(START, rests, "heard");
    const { stdout } = await printClaude(box, script, await install(box, way));
    assert.equal(stdout, "heard\n");
    assert.equal(count((await script.request(2)).history, "RESULT"), 1);
  });
}

test("where an administrator blocks mods, the hooks wake the agent and nothing outlives it", async (t) => {
  const { box, gate } = await prepare(t);
  const detached = box.witness();
  box.write("leak", `echo $CLAUDE_PID >pid; echo $TEND_CLAUDE_MOD >mod; setsid ${detached.sleeper} >/dev/null 2>&1 &`);
  const block = { pluginConfigs: { "cc-plugin-sec-default@builtin": { options: { allowManagedModsOnly: true } } } };
  const managed = ["--ro-bind", box.write("~/managed.json", block), "/etc/claude-code/managed-settings.json"];
  const ownEtc = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc", "--ro-bind", "/etc/passwd", "/etc/passwd"];
  await install(box, "mod");
  const terminal = await terminalClaude(box, { program: [...ownEtc, ...managed, "claude"] });
  const script = box.model.script(START, bash("sh leak"), "resting");
  await rest(terminal, script);
  assert.equal(box.read("mod"), "\n");
  gate.open();
  await script.hears(/RESULT/);
  assert.ok(await detached.alive());
  process.kill(Number(box.read("pid")), "SIGKILL");
  await detached.gone();
});

test("a busy agent hears at its next step", async (t) => {
  const { box, gate } = await prepare(t);
  const terminal = await terminalClaude(box);
  const whileBusy = async () => {
    await terminal.shows("bg001 $ sh job");
    gate.open();
    await terminal.hides("bg001 $ sh job");
    return bash("sleep 0.3");
  };
  const script = box.model.script(START, whileBusy, "resting");
  await rest(terminal, script);
  assert.match((await script.request(2)).news, /RESULT/);
  assert.equal(count(await history(box, terminal), "RESULT"), 1);
});

test("with the sandbox on, a job that the user lets out of it wakes the agent", async (t) => {
  const sandbox = { enabled: true, failIfUnavailable: true, excludedCommands: ["tend run:*"] };
  const { box, gate } = await prepare(t, { sandbox });
  const terminal = await terminalClaude(box);
  const script = box.model.script(START, "resting", bash("tend list; tend tail bg001"));
  await rest(terminal, script);
  gate.open();
  await script.hears(/RESULT/);
  assert.match((await script.request(3)).results[0].text, /bg001[\s\S]*RESULT/);
});

test("/clear stops nothing, and the next conversation hears only of its own jobs", async (t) => {
  const { box, gate } = await prepare(t);
  const second = box.gate();
  box.write("second", `${second.wait}; echo SECOND`);
  const terminal = await terminalClaude(box);
  await rest(terminal, box.model.script(START, "resting"));
  await terminal.submit("/clear");
  await terminal.hides("resting");
  const script = box.model.script(bash("tend run --background -- sh second"), "resting");
  await rest(terminal, script);
  const [first] = (await box.jobs()).filter((job) => job.command === "sh job");
  gate.open();
  assert.equal((await box.run(["tend", "wait", `${first.session}:bg001`])).code, 0);
  second.open();
  assert.doesNotMatch((await script.hears(/SECOND/)).history, /RESULT/);
});

test("a supervisor that is killed is replaced, and the result still wakes the agent", async (t) => {
  const { box, gate } = await prepare(t);
  const terminal = await terminalClaude(box);
  const script = box.model.script(START, "resting");
  await rest(terminal, script);
  const supervisors = box.processes().filter((pid) => procFile(pid, "cmdline").includes("__supervisor"));
  assert.equal(supervisors.length, 1);
  process.kill(supervisors[0], "SIGKILL");
  gate.open();
  await script.hears(/RESULT/);
});

test("after compaction the model is reminded of what runs, and after a crash it hears what was lost", async (t) => {
  const { box } = await prepare(t);
  // Both ways of loading the plugin at once must give one plugin.
  await install(box, "mod");
  const terminal = await terminalClaude(box);
  await rest(terminal, box.model.script(START, bash("echo $CLAUDE_PID >pid"), "resting"));
  await terminal.submit("/compact");
  await terminal.shows("Compacted");
  const reminded = await history(box, terminal);
  assert.match(reminded, /bg001.*sh job/);
  assert.equal(count(reminded, "tend tail ID"), 1);

  await terminal.shows(/● ack[\s\S]* for \d+s/);
  process.kill(Number(box.read("pid")), "SIGKILL");
  await terminal.ended();
  const script = box.model.script();
  await printClaude(box, script, { args: ["--continue"] });
  assert.equal(count((await script.request(0)).history, 'command="sh job" outcome="abort"'), 1);
});
