// How results reach the model in OpenCode.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Box } from "../support/box.ts";
import type { Script } from "../support/model.ts";
import { bash, configureOpenCode, Server, type Session } from "./opencode.ts";

let box: Box;
let server: Server;

before(async () => {
  box = await Box.open();
  configureOpenCode(box, { permission: { bash: { "*": "allow", "touch asked": "ask" } } });
  server = await Server.start(box);
});
after(() => box.close());

const background = (command: string) => bash(command, { background: true });
const results = (text: string) => text.match(/kind="background_bash_result"/g)?.length ?? 0;

/** Waits without reading the results on the session's behalf. */
async function jobsEnd(session: Session): Promise<void> {
  await box.run(["tend", "wait", ...(await session.jobs()).map((job) => job.global_id)]);
}

/** All that the session has been told, as its next request shows it. */
async function history(session: Session): Promise<string> {
  await session.idle();
  return (await (await session.play("ok")).request(0)).history;
}

const steps = (script: Script) => script.requests.items.map((request) => request.step);

test("a result wakes an idle agent once, and nothing is asked while it waits", async () => {
  const [session, gate] = [await server.session(), box.gate()];
  const script = await session.play(background(`${gate.wait}; echo the answer`), "waiting");
  assert.deepEqual(steps(script), [0, 1]);
  gate.open();
  assert.match((await script.request(2)).news, /id="bg001".*exit_code="0".*\nthe answer\n/s);
  assert.equal(results(await history(session)), 1);
  assert.deepEqual(steps(script), [0, 1, 2]);
});

test("results that the model has read do not come again", async () => {
  const [session, gate] = [await server.session(), box.gate()];
  const five = [1, 2, 3, 4, 5].map((number) => background(`${gate.wait}; echo ${number}`));
  const script = await session.play(five, () => {
    gate.open();
    return bash("tend wait bg001 bg002 bg003 bg004 bg005");
  });
  assert.equal(results(await history(session)), 0);
  assert.deepEqual(steps(script), [0, 1, 2]);
});

test("a busy agent hears at its next step, in one message and with no extra request", async () => {
  const [session, gate] = [await server.session(), box.gate()];
  const five = [1, 2, 3, 4, 5].map((number) => background(`${gate.wait}; echo ${number}`));
  const script = await session.play(five, async () => {
    gate.open();
    await jobsEnd(session);
    return bash("true");
  });
  assert.equal(results((await script.request(2)).news), 5);
  assert.equal(results(await history(session)), 5);
  assert.deepEqual(steps(script), [0, 1, 2]);
});

test("a result that is waiting when the user interrupts comes afterwards, once", async () => {
  const [session, gate] = [await server.session(), box.gate()];
  const script = await session.begin(background(`${gate.wait}; echo kept`), bash("sleep 300"));
  await script.request(1);
  gate.open();
  await jobsEnd(session);
  await session.request("POST", "/abort");
  await script.hears(/\nkept\n/);
  assert.equal(results(await history(session)), 1);
});

test("a wake keeps the agent, model and variant that the user switched to", async () => {
  const [session, gate] = [await server.session(), box.gate()];
  await session.play(background(gate.wait));
  session.voice = { agent: "plan", model: { providerID: "scripted", modelID: "second" }, variant: "deep" };
  const script = await session.play("planning");
  gate.open();
  assert.equal((await script.hears(/bg001/)).body.model, "second");
  const { agent, model } = await session.request("GET");
  assert.deepEqual([agent, model], ["plan", { providerID: "scripted", id: "second", variant: "deep" }]);
});

test("a result leaves a pending approval alone", async () => {
  const [session, gate] = [await server.session(), box.gate()];
  const script = await session.begin(background(gate.wait), bash("touch asked"));
  const { id } = await server.event("permission.asked", ({ sessionID }) => sessionID === session.id);
  gate.open();
  await jobsEnd(session);
  await server.request("POST", `/permission/${id}/reply`, { reply: "once" });
  assert.equal(results((await script.request(2)).news), 1);
});

test("a result does not make an undo final, and comes with the next prompt", async () => {
  const [session, gate] = [await server.session(), box.gate()];
  await session.play(background(gate.wait));
  await session.play("to be undone");
  const messages = await session.request("GET", "/message");
  await session.request("POST", "/revert", { messageID: messages.at(-2).info.id });
  gate.open();
  await jobsEnd(session);
  await session.request("POST", "/unrevert");
  const request = await (await session.play("ok")).request(0);
  assert.match(JSON.stringify(request.body.messages), /to be undone/);
  assert.equal(results(request.history), 1);
});

test("after compaction the model is reminded of what runs, and the id still works", async () => {
  const [session, witness] = [await server.session(), box.witness()];
  await session.play(background(witness.sleeper));
  await session.request("POST", "/summarize", { providerID: "scripted", modelID: "first" });
  const script = await session.play(bash("tend kill bg001"));
  assert.match((await script.request(0)).history, /running_jobs.*bg001/s);
  await witness.gone();
});

test("after the host is killed its jobs end, and the resumed session is told once", async () => {
  const [session, witness, gate] = [await server.session(), box.witness(), box.gate()];
  const script = await session.begin(
    [background(`setsid ${witness.sleeper} & wait`), background(`${gate.wait}; echo unseen`)],
    () => new Promise(() => {}),
  );
  await Promise.all([script.request(1), witness.started()]);
  gate.open();
  await box.run(["tend", "wait", (await session.jobs()).find((job) => job.command.includes("unseen")).global_id]);
  process.kill(server.pid(), "SIGKILL");
  await Promise.all([witness.gone(), server.program.ended()]);

  // Without the guard, the plugin alone must clean up.
  assert.equal((await box.run(["tend", "setup", "opencode"])).code, 0);
  server = await Server.start(box, { program: ["opencode"] });
  const resumed = server.resume(session.id);
  const told = await history(resumed);
  assert.match(told, /\nunseen\n/);
  assert.match(told, /outcome="abort"/);
  assert.equal(results(await history(resumed)), 2);

  const second = box.witness();
  await resumed.play(bash(`env -i setsid ${second.sleeper} >/dev/null 2>&1 &`));
  await second.started();
  assert.match(server.program.stdout, /^(.*(OPENCODE_SERVER_PASSWORD|listening).*\n)+$/);
  process.kill(server.pid(), "SIGKILL");
  await second.gone();
});
