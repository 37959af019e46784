// Every way to install ends in the main job: a slow command moves to the background, its result
// wakes the agent, and nothing is left after `kill -9`.
import assert from "node:assert/strict";
import { appendFileSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { join } from "node:path";
import { before, type TestContext, test } from "node:test";
import { configureOpenCode, Server, terminalOpenCode } from "../hosts/opencode/opencode.ts";
import { Box } from "../hosts/support/box.ts";
import type { Script, Step } from "../hosts/support/model.ts";
import { bash, configurePi, printPi, RpcPi } from "../hosts/support/pi.ts";
import { bindPort } from "../hosts/support/processes.ts";
import { cargoInstall, checkOut, lendCargo, packaged, run, SOURCE, serveRegistry } from "./sources.ts";

const PACKAGE = "tend-agent";

before(checkOut);

async function emptyBox(t: TestContext): Promise<Box> {
  const box = await Box.open(t);
  rmSync(box.tend);
  configurePi(box);
  box.write("~/.config/tend/config.jsonc", { jobs: { background_after_seconds: 1 } });
  return box;
}

const inBox = (box: Box, ...argv: string[]) => run(argv, box.project, box.env);

type Agent = { begin(...steps: Step[]): Promise<Script>; idle(): Promise<void> };

async function mainJob(box: Box, agent: Agent, host: number, meanwhile?: () => Promise<unknown>): Promise<void> {
  const [gate, daemon] = [box.gate(), box.witness()];
  const first = await agent.begin(bash(`${gate.wait}; echo built $((6 * 7))`));
  assert.match((await first.request(1)).results[0].text, /bg001/);
  await agent.idle();
  await meanwhile?.();
  const second = await agent.begin(
    bash(`tend list; pbb --help; pi-guard --guard-help; setsid ${daemon.sleeper} >/dev/null 2>&1 &`),
  );
  await second.hears(/bg001 running.*Usage: pbb.*Usage: pi-guard/s);
  await agent.idle();
  gate.open();
  await second.hears(/built 42/);
  assert.ok(await daemon.alive());
  process.kill(host, "SIGKILL");
  await daemon.gone();
}

async function mainJobInPi(box: Box, meanwhile?: () => Promise<unknown>): Promise<void> {
  const pi = await RpcPi.start(box, { program: ["pi"] });
  await mainJob(box, pi, pi.pid(), meanwhile);
}

/** For a way that puts the three programs on the PATH. */
async function programsWork(box: Box): Promise<void> {
  assert.match(await inBox(box, "pbb", "--help"), /pbb (list|self)|Usage: pbb/);
  for (const program of [["tend", "pi"], ["pi-guard"]]) {
    const script = box.model.script(bash("echo hello", { background: true }));
    assert.equal((await printPi(box, script, { program })).code, 0);
    await script.hears(/background_bash_result.*hello/s);
  }
  await inBox(box, "tend", "setup", "pi");
  await mainJobInPi(box);
}

test("cargo install from a git URL", async (t) => {
  const box = await emptyBox(t);
  await cargoInstall(box, "--git", `file://${SOURCE}`, "tend");
  await programsWork(box);
});

test("cargo install from the packaged crate", async (t) => {
  const box = await emptyBox(t);
  await run(["cargo", "package", "--locked", "--no-verify", "--target-dir", box.path("~/target")]);
  const crate = readdirSync(box.path("~/target/package")).find((name) => name.endsWith(".crate")) as string;
  // With the archive's old dates, cargo would take an earlier check's build for this one's.
  await inBox(box, "tar", "-xmzf", box.path(`~/target/package/${crate}`), "-C", box.home);
  await cargoInstall(box, "--path", box.path(`~/${crate.replace(".crate", "")}`));
  await programsWork(box);
});

test("the release archive", async (t) => {
  const box = await emptyBox(t);
  await inBox(box, "tar", "-xzf", ...(await packaged(".tar.gz")), "--strip-components=1", "-C", box.root);
  assert.match(box.read(join(box.root, "share/man/man1/tend-run.1")), /ready\\-port/);
  await programsWork(box);
});

test("npm install from the tarballs, with no registry and no scripts", async (t) => {
  const box = await emptyBox(t);
  const options = ["--global", "--offline", "--ignore-scripts", "--prefix", box.root];
  await inBox(box, "npm", "install", ...options, ...(await packaged(".tgz")));
  await programsWork(box);
});

test("pi install from the npm package", async (t) => {
  const box = await emptyBox(t);
  await serveRegistry(t, box);
  await inBox(box, "pi", "install", `npm:${PACKAGE}`);
  await mainJobInPi(box);

  const modules = box.path("~/.pi/agent/npm/node_modules");
  rmSync(join(modules, `${PACKAGE}-${process.platform}-${process.arch}`), { recursive: true });
  const script = box.model.script(bash("echo plain"));
  assert.match((await printPi(box, script, { program: ["pi"] })).stderr, /tend is not loaded.*no binary/s);
  await script.hears(/plain/);
});

test("pi install from a git URL", async (t) => {
  const box = await emptyBox(t);
  await lendCargo(box);
  await inBox(box, "git", "clone", "--bare", "--quiet", SOURCE, box.path("~/git/owner/tend"));
  const port = await bindPort();
  const options = `--verbose --export-all --listen=127.0.0.1 --port=${port} --base-path="$HOME/git"`;
  await box.start(["sh", "-c", `exec git daemon ${options} 2>&1`]).lines.until((line) => line.includes("Ready"));
  await inBox(box, "pi", "install", `git:git://127.0.0.1:${port}/owner/tend`);
  await mainJobInPi(box);
});

test("the npm package in OpenCode's plugin lists", async (t) => {
  const box = await emptyBox(t);
  await serveRegistry(t, box);
  configureOpenCode(box, { plugin: [PACKAGE] });
  box.write("~/.config/opencode/tui.json", { plugin: [PACKAGE] });
  const server = await Server.start(box, { program: ["opencode"] });
  await mainJob(box, await server.session(), server.pid());

  const terminal = await terminalOpenCode(box, { program: ["opencode"] });
  const script = box.model.script(bash("sleep 300", { background: true }));
  await terminal.type(script.prompt);
  await terminal.shows(script.prompt);
  await terminal.press("Enter");
  await terminal.shows("bg001 running");
});

test("an upgrade while Pi runs a job", async (t) => {
  const box = await emptyBox(t);
  await cargoInstall(box, "--git", `file://${SOURCE}`, "tend");
  await inBox(box, "tend", "setup", "pi");
  const current = () => realpathSync(box.path("~/.local/share/tend/current"));
  const original = current();

  const newer = box.path("~/newer");
  await inBox(box, "git", "clone", "--quiet", SOURCE, newer);
  appendFileSync(join(newer, "hosts/client.ts"), "// A later release.\n");
  await mainJobInPi(box, async () => {
    await cargoInstall(box, "--force", "--path", newer);
    await inBox(box, "tend", "pi", "--version");
    assert.notEqual(current(), original);
  });
  await mainJobInPi(box);
});
