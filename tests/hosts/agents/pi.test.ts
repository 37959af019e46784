// Subagents of a real Pi, through its extension.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Box, MODULES } from "../support/box.ts";
import { bash, printPi, RpcPi } from "../support/pi.ts";
import { configureTend, finished, offered, task, taskBg } from "./support.ts";

const PLAN_MODE = join(MODULES, "@earendil-works/pi-coding-agent/examples/extensions/plan-mode/index.ts");

/** An extension that asks before each command, as permission extensions do. */
const GATE = `export default (pi) => pi.on("tool_call", async ({ toolName, input }, { ui }) =>
  toolName === "bash" && !(await ui.confirm("Run it?", input.command)) ? { block: true, reason: "refused" } : undefined);`;

test("a provider's failure is told once, with its cause, and the next task gets the slot", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { subagents: { max_running: 1 } });
  const [failing, next] = [box.model.script({ status: 400 }), box.model.script("my turn")];
  const pi = await RpcPi.start(box);
  const parent = await pi.play([taskBg(failing), taskBg(next)]);
  const { history } = await parent.hears(/my turn/);
  assert.equal(history.match(/status="error"[^>]*>\n[^<]*scripted failure/g)?.length, 1, history);
});

test("a subagent runs until its own background job has reported, and takes follow-ups meanwhile", async (t) => {
  const box = await Box.open(t);
  const gate = box.gate();
  const child = box.model.script(bash(`${gate.wait}; echo job-$((6*7))`, { background: true }), "waiting");
  const followUp = box.model.script("noted", ({ news }) => `saw ${/job-42/.exec(news)}`);
  const pi = await RpcPi.start(box);
  const { task_id } = JSON.parse((await pi.call(taskBg(child))).text);
  await child.request(1);
  const parent = await pi.play(task(followUp, { task_id }));
  assert.match((await parent.request(1)).news, /still running/);
  await followUp.request(0);
  gate.open();
  assert.match((await parent.hears(/task_result/)).news, /status="completed".*\nsaw job-42/);
});

test("a subagent whose job outlasts the limit is an error", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { jobs: { headless_wait_seconds: 0.2 } });
  const witness = box.witness();
  const pi = await RpcPi.start(box);
  const result = await pi.call(task(box.model.script(bash(witness.sleeper, { background: true }), "waiting")));
  assert.ok(result.isError);
  assert.match(result.text, /cut short.*bg001 \(\$ \/bin\/sh/);
  await witness.gone();
});

test("limits hold for a whole tree of subagents, and killing its root ends them all", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { subagents: { max_depth: 2, max_total: 3, max_running: 2 } });
  const witnesses = [box.witness(), box.witness(), box.witness()];
  const unused = [...witnesses];
  const breeder = box.model.script(
    () => [taskBg(breeder), taskBg(breeder), taskBg(breeder)],
    () => bash(unused.pop()?.sleeper ?? "false"),
  );
  const pi = await RpcPi.start(box);
  const { task_id } = JSON.parse((await pi.call(taskBg(breeder))).text);
  await Promise.all(witnesses.map((witness) => witness.started()));
  const tasks = async () => (await box.jobs()).filter((job) => job.task_id);
  const census = (await tasks()).map(({ depth, status }) => `${depth} ${status}`).sort();
  const rejected = Array(6).fill("3 rejected_limit");
  assert.deepEqual(census, ["1 running", "2 rejected_limit", "2 running", "2 running", ...rejected]);

  await pi.slash(`/task kill ${task_id}`);
  await Promise.all(witnesses.map((witness) => witness.gone()));
  assert.deepEqual(
    (await tasks()).filter((job) => job.running),
    [],
  );
});

test("two subagents' approvals reach the user, each by name", async (t) => {
  const box = await Box.open(t);
  const pi = await RpcPi.start(box, { args: ["-e", box.write("~/gate.ts", GATE)] });
  const children = ["allowed", "refused"].map((file) => box.model.script(bash(`touch ${file}`), `${file} is over`));
  const parent = await pi.play(children.map((child) => taskBg(child)));
  const ids = (await parent.request(1)).results.map(({ text }) => JSON.parse(text).task_id);
  const answer = async (id: string, file: string, value: string) => {
    const dialog = await pi.events.until((event) => event.method === "select" && event.title.includes(file));
    assert.equal(dialog.title, `general (${id}) asks: Run it?\ntouch ${file}`);
    pi.send({ type: "extension_ui_response", id: dialog.id, value });
  };
  await Promise.all([answer(ids[0], "allowed", "Yes"), answer(ids[1], "refused", "No")]);
  assert.match((await parent.hears(/refused is over/)).news, /denied for: Run it\? touch refused/);
  await parent.hears(/allowed is over/);
  assert.deepEqual(
    ["allowed", "refused"].filter((file) => existsSync(box.path(file))),
    ["allowed"],
  );
});

test("with nobody to ask, an approval is denied and listed", async (t) => {
  const box = await Box.open(t);
  const parent = box.model.script(taskBg(box.model.script(bash("touch file"), "over")));
  await printPi(box, parent, { args: ["-e", box.write("~/gate.ts", GATE)] });
  assert.match((await parent.hears(/task_result/)).news, /denied for: Run it\? touch file/);
  assert.ok(!existsSync(box.path("file")));
});

test("an agent has its definition's tools and model, less those blocked in the background", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { subagents: { security: { blocked_tools_in_bg: ["write_file"] } } });
  box.write(".pi/agents/scout.md", "---\nname: scout\ntools: read, grep\nmodel: scripted/second\n---\nOnly look.");
  const [scout, background, foreground] = [0, 1, 2].map(() => box.model.script("over"));
  const pi = await RpcPi.start(box);
  await pi.begin([taskBg(scout, { subagent_type: "scout" }), taskBg(background), task(foreground)]);
  const request = await scout.request(0);
  assert.deepEqual([offered(request), request.body.model], [["grep", "read"], "second"]);
  assert.match(JSON.stringify(request.body.system), /Only look\./);
  assert.deepEqual(offered(await background.request(0)), ["bash", "read", "task", "task_bg"]);
  assert.deepEqual(offered(await foreground.request(0)), ["bash", "edit", "read", "task", "task_bg", "write"]);
});

test("a task that moves to the background loses its blocked tools, and ends when its host is killed", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { subagents: { security: { blocked_tools_in_bg: ["write_file"] } } });
  const [witness, { promise: moved, resolve }] = [box.witness(), Promise.withResolvers<void>()];
  const write = { tool: "write", input: { path: "file", content: "x" } };
  const child = box.model.script(() => moved.then(() => write), bash(`setsid ${witness.sleeper}`));
  const pi = await RpcPi.start(box);
  const parent = await pi.begin(task(child));
  await child.request(0);
  const [{ id }] = await box.jobs();
  await pi.slash(`/task move-bg ${id}`);
  assert.match((await parent.request(1)).news, /moved to the background/);
  resolve();
  assert.match((await child.request(1)).news, /blocked in background tasks/);

  await witness.started();
  process.kill(pi.pid(), "SIGKILL");
  await witness.gone();
  assert.equal((await finished(box, id)).status, "killed_on_disconnect");
});

test("a parent in plan mode has a read-only child, whose result leaves mode and model alone", async (t) => {
  const box = await Box.open(t);
  const { promise: answer, resolve } = Promise.withResolvers<string>();
  const child = box.model.script(bash("touch file"), () => answer);
  const pi = await RpcPi.start(box, { args: ["-e", PLAN_MODE] });
  await pi.slash("/plan");
  const parent = await pi.play(taskBg(child));
  assert.deepEqual(offered(await child.request(1)), ["find", "grep", "ls", "read"]);
  await pi.request("set_model", { provider: "scripted", modelId: "second" });
  resolve("looked");

  const woken = await parent.hears(/looked/);
  assert.match(woken.news, /denied for: bash/);
  assert.deepEqual([woken.body.model, offered(woken)], ["second", offered(await parent.request(0))]);
  assert.ok(!offered(woken).includes("write") && !existsSync(box.path("file")));
});
