// Subagents in OpenCode: routing, control and limits.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, afterEach, before, test } from "node:test";
import { Box } from "../support/box.ts";
import type { Script } from "../support/model.ts";
import { procFile } from "../support/processes.ts";
import { bash, configureOpenCode, git, held, makeRepository, Server, TEND_SETTINGS, task, taskBg } from "./opencode.ts";

const POLICY = "~/.config/bg-subagents/policy.jsonc";
let box: Box;
let server: Server;

before(async () => {
  box = await Box.open();
  makeRepository(box);
  const nesting = { mode: "subagent", description: "Delegates", permission: { task: "allow" } };
  configureOpenCode(box, { subagent_depth: 9, agent: { nesting }, permission: { bash: { "touch asked*": "ask" } } });
  server = await Server.start(box);
});
afterEach(() => {
  box.write(TEND_SETTINGS, {});
  box.write(POLICY, {});
});
after(() => box.close());

const idIn = (text: string) => /tsk_\w{12}/.exec(text)?.[0] as string;
const script = (...steps: Parameters<Box["model"]["script"]>) => box.model.script(...steps);

test("with no rule a task runs in the foreground, and its row names the child while it runs", async () => {
  const [session, child] = [await server.session(), held(box, "forty-two")];
  const parent = await session.begin(task(child));
  const { part } = await server.event(
    "message.part.updated",
    ({ part }) => part.sessionID === session.id && part.state?.metadata?.sessionId,
  );
  assert.deepEqual([part.state.status, part.state.metadata.sessionId], ["running", (await session.children())[0].id]);
  child.release();
  assert.match((await parent.request(1)).news, /status="completed".*\nforty-two\n/s);
});

test("task_bg returns an id at once, and the answer wakes the parent with the count still running", async () => {
  const [session, first, second] = [await server.session(), held(box, "first answer"), held(box)];
  const parent = await session.play([taskBg(first), taskBg(second)]);
  const reply = JSON.parse((await parent.request(1)).results[0].text);
  assert.deepEqual(reply, { task_id: idIn(reply.task_id), status: "running" });
  first.release();
  assert.match((await parent.request(2)).news, new RegExp(`${reply.task_id}.*still_running="1".*first answer`, "s"));
  second.release();
  await parent.hears(/still_running="0"/);
});

test("policy routes task, edits apply at once, and /task names the rule without a model turn", async () => {
  const session = await server.session();
  box.write(POLICY, '{\n  // By name.\n  "default_mode_by_agent_name": { "general": "bg", },\n}');
  const id = idIn((await session.call(task(held(box), { background: false }))).text);
  const { turns } = box.model;
  assert.match(await session.slash(`show ${id}`), /background.*rule.*general/s);
  assert.match(await session.slash("list --status=running --agent=GEN --since=1h --no-color"), new RegExp(id));
  assert.match(await session.slash("list --status=asleep"), /killed_on_disconnect/);
  assert.equal(JSON.parse((await session.slash(`logs ${id}`)).split("\n")[0]).type, "spawn");
  await session.slash("policy fg");
  assert.ok(box.model.turns <= turns + 1, "only the child's first turn may come");
  const next = await session.play(task(script("in front")));
  assert.match((await next.request(1)).news, /in front/);
  assert.doesNotMatch((await next.request(1)).history, /killed_on_disconnect/);
  await session.request("DELETE");
});

test("ask runs in the foreground when nobody can be asked, and a malformed policy is named", async () => {
  box.write(POLICY, '{ "timeout_ms": 0, "default_mode_by_agent_name": {\n "general": "ask",\n "explore": "soon" } }');
  assert.match((await (await server.session()).call(task(script("unasked")))).text, /unasked/);
  const { message } = await server.event("tui.toast.show", ({ message }) => message.includes("policy.jsonc"));
  assert.match(message, /policy\.jsonc:3.*explore/);
});

test("move-bg moves one of two tasks without restarting it", async () => {
  const [session, moved, staying] = [await server.session(), held(box, "moved answer"), held(box, "staying answer")];
  const parent = await session.begin([task(moved, { description: "Moved" }), task(staying)]);
  await Promise.all([moved.request(0), staying.request(0)]);
  const { id } = (await session.jobs()).find((job) => job.command.includes("Moved"));
  assert.equal((await box.run(["tend", "task", "move-bg", id])).code, 0);
  staying.release();
  const [first, second] = (await parent.request(1)).results;
  assert.match(first.text, /moved to the background/);
  assert.match(second.text, /staying answer/);
  moved.release();
  await parent.hears(/moved answer/);
  assert.equal(moved.requests.items.length, 1);
});

test("the model waits for a task and follows it up, running or finished", async () => {
  const [session, child, during, later] = [await server.session(), held(box), script("second"), script("third")];
  const id = idIn((await session.call(taskBg(child))).text);
  await child.request(0);
  assert.match((await session.call(task(during, { task_id: id }))).text, /still running/);
  const waiting = await session.play(() => {
    child.release();
    return bash(`tend wait ${id}`);
  });
  assert.equal((await waiting.request(1)).news.match(/\bsecond\b/g)?.length, 1);
  assert.match((await session.call(task(later, { task_id: id }))).text, /third/);
  assert.match(JSON.stringify((await later.request(0)).body.messages), /held answer.*second/);
});

test("a follow-up reaches a task that is still queued", async () => {
  box.write(TEND_SETTINGS, { subagents: { max_running: 1 } });
  const [session, ahead] = [await server.session(), held(box)];
  const parent = await session.play(taskBg(ahead), taskBg(script("first")), ({ news }) =>
    task(script("both done"), { task_id: idIn(news) }),
  );
  assert.match((await parent.request(2)).news, /"queued":true/);
  ahead.release();
  await parent.hears(/both done/);
});

test("tasks and jobs report through the replacement of a killed supervisor", async () => {
  const [session, child, gate] = [await server.session(), held(box, "outlasted it"), box.gate()];
  const parent = await session.play([taskBg(child), bash(`${gate.wait}; echo so did I`, { background: true })]);
  await child.request(0);
  process.kill(box.processes().find((pid) => procFile(pid, "cmdline").includes("__supervisor")) as number, "SIGKILL");
  gate.open();
  await parent.hears(/\nso did I\n/);
  child.release();
  await parent.hears(/status="completed".*outlasted it/s);
});

test("a killed task's commands end, and the parent hears of it", async () => {
  const [session, witness] = [await server.session(), box.witness()];
  const parent = await session.play(taskBg(script(bash(witness.sleeper))));
  await witness.started();
  await session.slash(`kill ${idIn((await parent.request(1)).news)}`);
  await Promise.all([witness.gone(), parent.hears(/status="killed"/)]);
});

test("an interrupt cancels the task in front and not the one in the background", async () => {
  const [session, behind, inFront] = [await server.session(), held(box, "survived"), box.witness()];
  const parent = await session.begin(taskBg(behind), task(script(bash(inFront.sleeper))));
  await inFront.started();
  await session.request("POST", "/abort");
  await inFront.gone();
  behind.release();
  await parent.hears(/survived/);
  assert.match(await session.slash("list --status=cancelled"), /tsk_/);
});

test("a failing provider gives one notice with the cause and frees the slot; an unknown agent lists the known", async () => {
  box.write(TEND_SETTINGS, { subagents: { max_running: 1 } });
  const [session, queued] = [await server.session(), script("after the queue")];
  const parent = await session.play(taskBg(script({ status: 400 })), taskBg(queued));
  const { history } = await parent.hears(/after the queue/);
  assert.equal(history.match(/status="error".*\n.*scripted failure/g)?.length, 1);
  await session.idle();
  assert.match(
    (await session.call(task(queued, { subagent_type: "nobody" }))).text,
    /"nobody".*explore, general|general, explore/,
  );
});

test("a subagent that ends its turn with a job running counts as running until it has the result", async () => {
  const [session, gate] = [await server.session(), box.gate()];
  const child = script(bash(`${gate.wait}; echo built`, { background: true }), "waiting", "it is built");
  const parent = await session.play(taskBg(child));
  const [{ id }] = await child.request(1).then(() => session.children());
  await server.event("session.idle", ({ sessionID }) => sessionID === id);
  assert.equal((await session.jobs())[0].running, true);
  gate.open();
  assert.match((await child.request(2)).news, /\nbuilt\n/);
  assert.match((await parent.request(2)).news, /it is built/);
});

test("depth and count limits hold for a whole tree, and killing its root ends all of it", async () => {
  box.write(TEND_SETTINGS, { subagents: { max_depth: 3, max_total: 6, max_running: 8 } });
  const [session, witnesses] = [await server.session(), Array.from({ length: 6 }, () => box.witness())];
  const sleepers = witnesses.map((witness) => witness.sleeper);
  const two = () => [1, 2].map((n) => taskBg(spreading, { subagent_type: "nesting", description: `Part ${n}` }));
  const spreading: Script = script(two, () => bash(sleepers.pop() ?? "touch too-many"));
  const root = idIn((await session.call(taskBg(spreading, { subagent_type: "nesting" }))).text);
  await Promise.all(witnesses.map((witness) => witness.started()));
  await spreading.hears(/rejected_limit/);
  await box.run(["tend", "task", "kill", root]);
  await Promise.all(witnesses.map((witness) => witness.gone()));
  assert.equal(existsSync(box.path("too-many")), false);
  assert.equal(spreading.requests.items.filter((request) => request.step === 0).length, 6);
});

test("approvals of two background subagents reach the user, and a refusal is in the result", async () => {
  const session = await server.session();
  const parent = await session.play(["one", "two"].map((name) => taskBg(script(bash(`touch asked-${name}`)))));
  for (const [name, reply] of [
    ["one", "once"],
    ["two", "reject"],
  ]) {
    const { id } = await server.event("permission.asked", ({ patterns }) => patterns[0] === `touch asked-${name}`);
    await server.request("POST", `/permission/${id}/reply`, { reply });
  }
  await parent.hears(/Permission was denied for: bash \(touch asked-two\)/);
  await parent.hears(/status="completed"/);
  assert.deepEqual([existsSync(box.path("asked-one")), existsSync(box.path("asked-two"))], [true, false]);
});

test("the security limits block tools, reject a task too many and end one that overruns", async () => {
  const write = { tool: "write", input: { filePath: box.path("blocked.txt"), content: "x" } };
  box.write(POLICY, { security: { blocked_tools_in_bg: ["write_file"], max_concurrent_bg_tasks: 1 } });
  const [session, child] = [await server.session(), script(write, () => new Promise(() => {}))];
  const parent = await session.play(taskBg(child), taskBg(script()));
  assert.match((await parent.request(2)).news, /rejected_limit/);
  assert.match((await child.request(1)).news, /blocked in background tasks/);
  assert.equal(existsSync(box.path("blocked.txt")), false);
  await session.call(task(script(write)));
  assert.equal(box.read("blocked.txt"), "x");

  box.write(POLICY, { security: { timeout_per_task_ms: 300 } });
  await (await session.play(taskBg(held(box)))).hears(/timeout_per_task_ms/);
  await session.request("DELETE");
});

test("a task in a worktree and a parent that changes branch both keep their work", async () => {
  const [session, gate] = [await server.session(), box.gate()];
  const child = script(bash(`echo child >>notes.txt; ${gate.wait}`));
  const parent = await session.play(taskBg(child, { worktree: true }));
  await child.request(0);
  git(box, "switch", "-qc", "other");
  box.write("notes.txt", "first\nparent\n");
  gate.open();
  const { news } = await parent.hears(/status="completed"/);
  const branch = git(box, "branch", "--list", "--format=%(refname:short)", "*tsk_*").trim();
  assert.ok(news.includes(branch) && news.includes("notes.txt"), news);
  assert.equal(git(box, "show", `${branch}:notes.txt`), "first\nchild\n");
  assert.equal(box.read("notes.txt"), "first\nparent\n");
});
