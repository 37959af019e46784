import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import { agent, bash, configureClaude, install, printClaude, terminalClaude, WAYS } from "./driver.ts";

async function prepare(t: { after(cleanup: () => void): void }, subagents: object = {}): Promise<Box> {
  const box = await Box.open(t);
  configureClaude(box, { permissions: { allow: ["Bash", "Write"] } });
  box.write("~/.config/tend/config.jsonc", { subagents });
  return box;
}

/** A step that holds the model's answer back until it is released. */
function held(answer: string) {
  const { promise, resolve } = Promise.withResolvers<string>();
  return { step: () => promise, release: () => resolve(answer) };
}

async function statuses(box: Box): Promise<string[]> {
  const { stdout } = await box.run(["tend", "task", "list", "--all", "--json"]);
  return JSON.parse(stdout)
    .map((task: any) => task.status)
    .sort();
}

for (const way of WAYS) {
  test(`the policy routes Agent calls in both directions (${way})`, async (t) => {
    const box = await prepare(t, { default_mode_by_agent_name: { explore: "fg", "general-purpose": "bg" } });
    const terminal = await terminalClaude(box, await install(box, way));
    const slow = held("SLOW ANSWER");
    const script = box.model.script(
      agent(box.model.script("QUICK ANSWER"), { subagent_type: "Explore", run_in_background: true }),
      agent(box.model.script(slow.step), { run_in_background: false }),
      "resting",
      "heard",
    );
    await terminal.submit(script.prompt);
    assert.match((await script.request(1)).results[0].text, /QUICK ANSWER/);
    assert.match((await script.request(2)).results[0].text, /Async agent launched/);
    await terminal.shows("resting");
    assert.deepEqual(await statuses(box), ["completed", "running"]);
    slow.release();
    await terminal.shows(/heard[\s\S]* for \d+s/);
    assert.equal(script.requests.items.at(-1)?.history.split("SLOW ANSWER").length, 2);
    assert.deepEqual(await statuses(box), ["completed", "completed"]);
  });

  test(`limits refuse a subagent, and tools are blocked only in the background (${way})`, async (t) => {
    const box = await prepare(t, { security: { max_concurrent_bg_tasks: 1, blocked_tools_in_bg: ["shell"] } });
    const front = box.model.script(bash("touch front"), "done");
    const refused = held("refused");
    const behind = box.model.script(() => script.request(2).then(() => bash("touch behind")), refused.step);
    const extra = box.model.script("never");
    const script = box.model.script(agent(front, { run_in_background: false }), agent(behind), agent(extra), "resting");
    const run = printClaude(box, script, await install(box, way));
    assert.match((await script.request(3)).results[0].text, /max_concurrent_bg_tasks/);
    assert.match((await behind.request(1)).results[0].text, /blocked_tools_in_bg/);
    refused.release();
    assert.equal((await run).code, 0);
    assert.deepEqual([existsSync(box.path("front")), existsSync(box.path("behind"))], [true, false]);
    assert.equal(extra.requests.items.length, 0);
    assert.deepEqual(await statuses(box), ["completed", "completed", "rejected_limit"]);
  });

  test(`a subagent that fails or is denied frees its slot (${way})`, async (t) => {
    const box = await prepare(t);
    configureClaude(box, { permissions: { deny: ["Agent(Explore)"] } });
    const failing = box.model.script({ status: 400 });
    const script = box.model.script(agent(failing, { subagent_type: "Explore" }), agent(failing), "resting");
    await printClaude(box, script, await install(box, way));
    assert.equal((await script.request(1)).results[0].isError, true);
    assert.deepEqual([...new Set(await statuses(box))], ["error"]);
  });
}

test("a subagent past max_running waits for a slot, and depth is counted through subagents", async (t) => {
  const box = await prepare(t, { max_running: 1, max_depth: 1 });
  const first = held("done");
  const deep = box.model.script("never");
  const second = box.model.script(agent(deep), "done");
  const script = box.model.script(agent(box.model.script(first.step)), agent(second), "resting");
  const terminal = await terminalClaude(box);
  await terminal.submit(script.prompt);
  await terminal.shows(/tsk_\w+ .*tsk_/s);
  assert.equal(second.requests.items.length, 0);
  first.release();
  assert.match((await second.request(1)).results[0].text, /max_depth/);
  assert.equal(deep.requests.items.length, 0);
});

test("/task and the status line show tasks and jobs, and /task kill stops a subagent", async (t) => {
  const box = await prepare(t);
  const work = box.witness();
  box.write("work", work.sleeper);
  const terminal = await terminalClaude(box);
  const child = box.model.script(bash("sh work"));
  await terminal.submit(box.model.script(bash("tend run --background -- sleep 300"), agent(child), "resting").prompt);
  await work.started();
  const screen = await terminal.shows(/resting[\s\S]*bg001 \$ sleep 300 · tsk_\w+ general-purpose: child work/);
  const { turns } = box.model;
  await terminal.submit("/task");
  await terminal.shows(/❯ \/task[\s\S]*bg001 +running/);
  await terminal.submit("/task list --status sleeping");
  await terminal.shows("killed_on_disconnect");
  assert.equal(box.model.turns, turns);
  await terminal.submit(`/task kill ${/tsk_\w+/.exec(screen)?.[0]}`);
  await work.gone();
  await terminal.shows("Stopped tsk_");
  assert.deepEqual(await statuses(box), ["killed"]);
});

test("/task policy fg holds subagents in the foreground", async (t) => {
  const box = await prepare(t);
  const terminal = await terminalClaude(box);
  await terminal.submit("/task policy fg");
  await terminal.shows("foreground");
  const script = box.model.script(agent(box.model.script("ANSWER")));
  await terminal.submit(script.prompt);
  assert.match((await script.request(1)).results[0].text, /ANSWER/);
});

test("`ask` puts the choice to the user, and takes the question down when its time is up", async (t) => {
  const policy = (picker_timeout_ms: number) => ({ default_mode_by_agent_name: { "*": "ask" }, picker_timeout_ms });
  const box = await prepare(t, policy(60_000));
  const terminal = await terminalClaude(box);
  const slow = held("ANSWER");
  const next = () => {
    box.write("~/.config/tend/config.jsonc", { subagents: policy(1000) });
    return agent(box.model.script("SECOND"), { description: "other work" });
  };
  const script = box.model.script(agent(box.model.script(slow.step)), next, "resting");
  await terminal.submit(script.prompt);
  await terminal.shows(/1\. background[\s\S]*2\. foreground/);
  // The dialog ignores keys for its first moments.
  while ((await terminal.screen()).includes("run? child work")) await terminal.press("Enter");
  assert.match((await script.request(1)).results[0].text, /Async agent launched/);
  assert.match((await script.request(2)).results[0].text, /SECOND/);
  await terminal.shows((screen) => screen.includes("resting") && !screen.includes("2. foreground"));
});
