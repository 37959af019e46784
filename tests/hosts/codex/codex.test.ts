import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import type { Step } from "../support/model.ts";
import { procFile } from "../support/processes.ts";
import { type CodexLaunch, type CodexSettings, configureCodex, exec, execCodex, say, terminalCodex } from "./driver.ts";

const PLAIN = { program: ["codex"] };

async function prepare(t: { after(cleanup: () => void): void }, settings: CodexSettings = {}): Promise<Box> {
  const box = await Box.open(t);
  configureCodex(box, settings);
  return box;
}

async function setUp(box: Box): Promise<void> {
  const { code, stderr } = await box.run(["tend", "setup", "codex"]);
  assert.equal(code, 0, stderr);
}

/** What the model reads of each call, without the lines that differ from run to run. */
async function results(box: Box, launch: CodexLaunch, ...steps: Step[]): Promise<string[]> {
  const script = box.model.script(...steps);
  const { code, stderr } = await execCodex(box, script, launch);
  assert.equal(code, 0, stderr);
  const texts = script.requests.items.slice(1).map((request) => request.results[0].text);
  return texts.map((text) => text.replace(/^(Chunk ID|Wall time|Original token count):.*\n/gm, ""));
}

const daemons = (box: Box) => box.processes().filter((pid) => procFile(pid, "cmdline").includes("--managed-daemon"));

for (const sandbox of ["danger-full-access", "workspace-write"] as const) {
  test(`rules, the sandbox and exit codes are those of plain Codex (${sandbox})`, async (t) => {
    const box = await prepare(t, { sandbox, tables: "[sandbox_workspace_write]\nexclude_slash_tmp = true" });
    const rules = ['pattern = ["cp"], decision = "forbidden"', 'pattern = ["mv"], decision = "prompt"'];
    box.write("~/.codex/rules/default.rules", rules.map((rule) => `prefix_rule(${rule})\n`).join(""));
    const steps = [
      exec("touch a"),
      exec("cp a b"),
      exec("mv a c"),
      exec("echo out; touch ~/x 2>/dev/null || echo confined; exit 7"),
      exec("echo err >&2"),
      exec("pwd; echo ${BASH_ENV-none} $0", { workdir: box.home, login: false }),
      exec("echo ${ZDOTDIR-none}; test -t 0 && echo terminal", { shell: "zsh", tty: true }),
    ];
    const plain = await results(box, PLAIN, ...steps);
    assert.match(plain[1], /rejected/);
    assert.match(plain[3], /code 7/);
    assert.equal(plain[3].includes("confined"), sandbox === "workspace-write");
    assert.deepEqual(await results(box, {}, ...steps), plain);
    assert.ok(existsSync(box.path("a")) && !existsSync(box.path("b")) && !existsSync(box.path("c")));
  });
}

test("bash and zsh run each command once, under a keeper and after the user's own start-up files", async (t) => {
  const box = await Box.open(t);
  configureCodex(box, { tables: `[shell_environment_policy.set]\nBASH_ENV = "${box.write("~/mine", "MINE=yes")}"` });
  box.write("~/.zshenv", "MINE=yes");
  const before = box.read("~/.codex/config.toml");
  await setUp(box);
  await setUp(box);
  const command = "echo >>runs; echo $MINE $TEND_HOST $TEND_JOB; tend --version";
  const calls = [exec(command), exec(command, { login: false }), exec(command, { shell: "zsh" })];
  for (const text of await results(box, PLAIN, ...calls)) assert.match(text, /^yes codex \d+-\S+\ntend \d/m);
  assert.equal(box.read("runs"), "\n\n\n");
  await box.run(["tend", "setup", "codex", "--remove"]);
  assert.equal(box.read("~/.codex/config.toml"), before);
});

test("a command on a terminal reads what the model types, and Ctrl+C ends it", async (t) => {
  const box = await prepare(t);
  const witness = box.witness();
  let session_id = 0;
  const type = (chars: string) => ({ tool: "write_stdin", input: { session_id, chars, yield_time_ms: 500 } });
  const script = box.model.script(
    exec(`read -r x </dev/tty; echo "$x" >typed; ${witness.sleeper}`, { tty: true, yield_time_ms: 250 }),
    ({ news }) => {
      session_id = Number(/session ID (\d+)/.exec(news)?.[1]);
      return type("hello\n");
    },
    () => witness.started().then(() => type("\x03")),
    () => witness.gone().then(() => "interrupted"),
  );
  assert.equal((await execCodex(box, script)).stdout, "interrupted\n");
  assert.equal(box.read("typed"), "hello\n");
});

for (const ending of ["/quit", "SIGHUP", "SIGKILL"]) {
  test(`without the daemon, nothing is left after ${ending}, with no guard above`, async (t) => {
    const box = await prepare(t);
    await setUp(box);
    const all = [box.witness(), box.witness(), box.witness()];
    const script = box.model.script(
      exec(`env -i setsid ${all[0].sleeper} >/dev/null 2>&1 &`),
      exec(`setsid ${all[1].sleeper} & wait`, { yield_time_ms: 250 }),
      exec(`tend run --background -- ${all[2].sleeper}`),
      "all started",
    );
    const terminal = await terminalCodex(box, { ...PLAIN, args: ["--no-daemon"] });
    await say(terminal, script.prompt);
    await terminal.shows("all started");
    for (const witness of all) assert.ok(await witness.alive());
    if (ending === "/quit") await say(terminal, ending);
    else process.kill(await terminal.pid(), ending);
    for (const witness of all) await witness.gone();
  });
}

test("in the sandbox, kill -9 leaves nothing and a job is refused with the reason", async (t) => {
  const box = await prepare(t, { sandbox: "workspace-write" });
  await setUp(box);
  const detached = box.witness();
  const script = box.model.script(
    exec("tend run --background -- touch ran"),
    exec(`setsid ${detached.sleeper} & wait`),
  );
  const terminal = await terminalCodex(box, { ...PLAIN, args: ["--no-daemon"] });
  await say(terminal, script.prompt);
  assert.match((await script.request(1)).results[0].text, /sandbox/);
  await detached.started();
  process.kill(await terminal.pid(), "SIGKILL");
  await detached.gone();
  assert.ok(!existsSync(box.path("ran")));
});

test("under the daemon, threads are woken once and end their own jobs only", async (t) => {
  const box = await prepare(t);
  box.write("~/.codex/config.toml", `thread_unload_delay_secs = 0\n${box.read("~/.codex/config.toml")}`);
  await setUp(box);
  const [first, second, guarded, gate] = [box.witness(), box.witness(), box.witness(), box.gate()];
  box.write("job", `${gate.wait}; echo RESULT`);
  const start = async (launch: CodexLaunch, ...steps: Step[]) => {
    const [terminal, script] = [await terminalCodex(box, launch), box.model.script(...steps, "resting")];
    await say(terminal, script.prompt);
    await terminal.shows("resting");
    return { terminal, script };
  };
  const leaving = await start(PLAIN, exec(`setsid ${first.sleeper} &`));
  const staying = await start(
    PLAIN,
    exec(`setsid ${second.sleeper} &`),
    exec("tend run --background --name quick -- 'echo READ$((1+1))'"),
    exec("tend wait quick"),
    exec("tend run --background -- sh job"),
  );
  // `tend codex` keeps off the daemon even when one runs, so its guard holds all that it started.
  const own = await start({}, exec(`setsid ${guarded.sleeper} &`));
  process.kill(await own.terminal.pid(), "SIGKILL");
  await guarded.gone();
  process.kill(await leaving.terminal.pid(), "SIGKILL");
  await first.gone();
  assert.ok(await second.alive());

  gate.open();
  const { history } = await staying.script.hears(/RESULT/);
  assert.equal(history.split("READ2").length, 2);
  await staying.terminal.shows("ack");
  const later = box.model.script();
  await say(staying.terminal, later.prompt);
  assert.equal((await later.request(0)).history.split("RESULT").length, 2);
  assert.ok(!leaving.script.requests.items.some((request) => request.history.includes("RESULT")));

  assert.equal(daemons(box).length, 1);
  process.kill(daemons(box)[0], "SIGKILL");
  await second.gone();
});

test("without the daemon and with the sandbox on, a job that a rule lets out wakes the thread", async (t) => {
  const box = await prepare(t, { sandbox: "workspace-write" });
  box.write("~/.codex/rules/default.rules", 'prefix_rule(pattern = ["tend", "run"], decision = "allow")\n');
  const gate = box.gate();
  box.write("job", `${gate.wait}; echo RESULT`);
  const script = box.model.script(
    exec("tend run --background -- sh job"),
    "resting",
    exec("tend list; tend tail bg001"),
  );
  await setUp(box);
  const terminal = await terminalCodex(box, { ...PLAIN, args: ["--no-daemon"] });
  await say(terminal, script.prompt);
  await terminal.shows("resting");
  gate.open();
  await script.hears(/RESULT/);
  assert.match((await script.request(3)).results[0].text, /bg001[\s\S]*RESULT/);
  assert.deepEqual(daemons(box), []);
});
