// The MCP server, seen from a bare client.
import assert from "node:assert/strict";
import { test } from "node:test";
import { configureTend, finished } from "../agents/support.ts";
import { configureClaude } from "../claude/driver.ts";
import { Box } from "../support/box.ts";
import { Client, inline } from "./client.ts";

test("malformed and oversized requests get protocol errors, and the server carries on", async (t) => {
  const client = await Client.start(await Box.open(t));
  const answerTo = async (line: string) => {
    client.sendLine(line);
    const { error, id } = await client.next(() => true);
    return [error.code, id ?? null];
  };
  assert.deepEqual(await answerTo('\0{"jsonrpc'), [-32700, null]);
  assert.deepEqual(await answerTo("[1, 2]"), [-32600, null]);
  assert.deepEqual(await answerTo('{"jsonrpc":"1.0","id":"a","method":"ping"}'), [-32600, "a"]);
  const code = async (method: string, params: object) => (await client.request(method, params)).error.code;
  assert.equal(await code("no/such", {}), -32601);
  assert.equal(await code("tools/call", { name: "no_such" }), -32602);
  assert.equal(await code("tools/call", { name: 7 }), -32602);
  assert.equal(await code("tools/call", { name: "shell", arguments: { command: "x".repeat(17 << 20) } }), -32600);
  assert.equal((await client.call("shell", { command: "echo fine" })).text, "fine");
});

test("bad arguments are errors that name the cause, and start nothing", async (t) => {
  const box = await Box.open(t);
  const client = await Client.start(box);
  const refusals: [string, object, RegExp][] = [
    ["task_bg", {}, /missing field `prompt`/],
    ["task_bg", { prompt: "x" }, /name a host: pi, opencode/],
    ["task_bg", { prompt: "x", host: "vim" }, /host: unknown variant/],
    ["task_bg", { prompt: "x", host: "pi", subagent_type: "y" }, /use one of general/],
    ["task_bg", { prompt: "x".repeat(2 << 20), host: "pi" }, /above the limit/],
    ["shell", { command: "true", timeout: 1 }, /unknown field `timeout`/],
    ["shell", { command: "true", timeout_seconds: -1 }, /above 0/],
    ["job_wait", { id: "bg009" }, /no job "bg009"/],
  ];
  for (const [tool, input, cause] of refusals) {
    const { isError, text } = await client.call(tool, input);
    assert.ok(isError && cause.test(text), text);
  }
  assert.deepEqual(await box.jobs(), []);
});

test("a slow command moves to the background, and a wait sends progress and returns in time", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { jobs: { background_after_seconds: 0.1 } });
  const [client, gate] = [await Client.start(box), box.gate()];
  const { id } = await client.call("shell", { command: `cat; echo early; ${gate.wait}; echo late; exit 3` });
  assert.ok((await client.call("job_wait", { id, timeout_seconds: 0.1 })).running);
  const waited = client.call("job_wait", {}, { progressToken: "p" });
  await client.next((message) => message.params?.progressToken === "p");
  assert.match((await client.call("job_output", { id })).text, /running.*\n\nearly$/);
  gate.open();
  const { text, exit_code } = await waited;
  assert.deepEqual([exit_code, /early\nlate/.test(text)], [3, true]);
  assert.doesNotMatch((await client.call("job_list")).text, /<tend/);
});

test("unread results ride along once each, in replies under 10 KB", async (t) => {
  const box = await Box.open(t);
  const [client, gate] = [await Client.start(box), box.gate()];
  const flood = `yes '"\\\t€"' | head -n 50000`;
  const ids: string[] = [];
  while (ids.length < 12) {
    const command = `${gate.wait}; ${flood} # ${"€&".repeat(ids.length * 100)}`;
    ids.push((await client.call("shell", { command, background: true })).id);
  }
  gate.open();
  for (const job of await box.jobs()) await finished(box, job.global_id);
  let heard = (await client.call("shell", { command: flood })).text;
  for (let replies = 0; !heard.includes("Nothing is running"); replies++) {
    assert.ok(replies <= ids.length, heard);
    heard += (await client.call("job_wait")).text;
  }
  assert.deepEqual([...heard.matchAll(/ id="(\w+)"/g)].map((match) => match[1]).sort(), ids);
  assert.ok(client.program.lines.items.every((line) => Buffer.byteLength(line) < 10_000));
});

test("output that a reply cannot hold is in a log that the reply names", async (t) => {
  const box = await Box.open(t);
  const { text } = await (await Client.start(box)).call("shell", { command: "seq 1500" });
  const [, log] = /1500\n\n.*Full output: (.*)\]$/.exec(text) ?? [];
  assert.equal(box.read(log).split("\n").length, 1501);
});

test("a long answer is read whole, page by page", async (t) => {
  const box = await Box.open(t);
  configureClaude(box);
  configureTend(box, { mcp: { default_host: "claude" } });
  const answer = Array.from({ length: 2000 }, (_, index) => `"é${index}"`).join(" ");
  const client = await Client.start(box);
  const { task_id: id, status } = await client.call("task_bg", { prompt: box.model.script(answer).prompt });
  assert.equal(status, "running");
  let [read, { text }] = ["", await client.call("job_wait", { id })];
  assert.match(text, /completed.*10 in, 5 out/);
  for (;;) {
    const [, page, more] = text.split("\n\n");
    read += page;
    if (!more) break;
    ({ text } = await client.call("job_output", { id, offset: Number(/offset (\d+)/.exec(more)?.[1]) }));
  }
  assert.equal(read, answer);
});

test("cancelling ends a command in front, and neither a finished call's job nor a wait's result", async (t) => {
  const box = await Box.open(t);
  const [client, front, gate] = [await Client.start(box), box.witness(), box.gate()];
  const cancel = () => client.send({ method: "notifications/cancelled", params: { requestId: client.id } });
  const abandon = (name: string, input: object) => void client.call(name, input).catch(() => {});
  await client.call("shell", { command: `${gate.wait}; echo survived`, background: true });
  cancel();
  abandon("job_wait", {});
  cancel();
  abandon("shell", { command: front.sleeper });
  await front.started();
  cancel();
  await front.gone();
  gate.open();
  await finished(box, (await box.jobs())[0].global_id);
  assert.match((await client.call("job_list")).text, /exit_code="0".*\nsurvived/);
});

test("a request that declares the tasks extension gets a task, which can be read and cancelled", async (t) => {
  const box = await Box.open(t);
  const [client, gate, witness] = [new Client(box), box.gate(), box.witness()];
  const _meta = inline({ extensions: { "io.modelcontextprotocol/tasks": {} } });
  const ask = async (method: string, params: object) => (await client.request(method, { ...params, _meta })).result;
  assert.ok((await ask("server/discover", {})).supportedVersions.includes("2026-07-28"));
  const start = (command: string) => ask("tools/call", { name: "shell", arguments: { command, background: true } });

  const { resultType, taskId } = await start(`${gate.wait}; echo over`);
  assert.deepEqual([resultType, (await ask("tasks/get", { taskId })).status], ["task", "working"]);
  gate.open();
  await finished(box, (await box.jobs())[0].global_id);
  const { status, result } = await ask("tasks/get", { taskId });
  assert.deepEqual([status, result.structuredContent.exit_code], ["completed", 0]);

  const second = { taskId: (await start(witness.sleeper)).taskId };
  await witness.started();
  await ask("tasks/cancel", second);
  await witness.gone();
  assert.equal((await ask("tasks/get", second)).status, "cancelled");
  const undeclared = await client.call("shell", { command: "sleep 300", background: true }, inline());
  assert.deepEqual([undeclared.running, undeclared.text.includes("<tend")], [true, false]);
});

test("one thread of Codex can neither see nor stop another's job", async (t) => {
  const box = await Box.open(t);
  const [client, witness] = [new Client(box), box.witness()];
  const thread = (threadId: string) => ({ ...inline({}, "codex-mcp-client"), threadId });
  const { id } = await client.call("shell", { command: witness.sleeper, background: true }, thread("a"));
  assert.equal((await client.call("job_list", {}, thread("b"))).text, "No jobs yet.");
  for (const name of [id, `a:${id}`]) assert.ok((await client.call("job_stop", { id: name }, thread("b"))).isError);
  assert.ok(await witness.alive());
  assert.equal((await client.call("job_stop", { id }, thread("a"))).text, `Stopped ${id}.`);
  await witness.gone();
});

test("jobs end with the host, though the server is killed with it", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { mcp: { grace_period_ms: 600_000 } });
  const [client, witness] = [await Client.start(box, ["sh", "-c", "tend mcp --shell; true"]), box.witness()];
  await client.call("shell", { command: `trap '' TERM; setsid ${witness.sleeper}`, background: true });
  await witness.started();
  process.kill(-(client.program.child.pid as number), "SIGKILL");
  await witness.gone();
  assert.equal((await finished(box, (await box.jobs())[0].global_id)).ended_by, "owner_died");
});

test("a restarted server takes over the jobs, which otherwise end after the grace period", async (t) => {
  const box = await Box.open(t);
  configureTend(box, { mcp: { grace_period_ms: 3000 } });
  const [ours, abandoned] = [box.witness(), box.witness()];
  const first = await Client.start(box);
  const { id } = await first.call("shell", { command: ours.sleeper, background: true });
  first.program.child.kill("SIGKILL");
  const second = await Client.start(box);

  // Another host's server goes later and for good, so its job's end shows that the period has passed.
  const other = await Client.start(box, ["sh", "-c", "tend mcp --shell; sleep 300"]);
  await other.call("shell", { command: abandoned.sleeper, background: true });
  await abandoned.started();
  other.program.child.stdin.end();
  await abandoned.gone();
  assert.ok(await ours.alive());
  assert.equal((await second.call("job_stop", { id })).text, `Stopped ${id}.`);

  void second.call("shell", { command: "sleep 300" }).catch(() => {});
  second.program.child.stdin.end();
  assert.equal((await second.program.ended()).code, 0);
});
