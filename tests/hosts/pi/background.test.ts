// Commands that would block the agent, and how their results come back.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { dirname } from "node:path";
import { after, before, describe, test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, RpcPi } from "../support/pi.ts";
import { count, finished, jobIn, resultsIn } from "./results.ts";

describe("in one Pi", () => {
  let box: Box;
  let pi: RpcPi;
  before(async () => {
    box = await Box.open();
    pi = await RpcPi.start(box);
  });
  after(() => box.close());

  const background = (command: string, more = {}) => bash(command, { background: true, ...more });
  const threshold = (t: { after(undo: () => void): void }, seconds: number) => {
    box.write("~/.pi-background-bash/config.json", { autoBackgroundAfterSeconds: seconds });
    t.after(() => box.write("~/.pi-background-bash/config.json", {}));
  };

  test("a result wakes the idle agent once, in pi-background-bash's format, with no request meanwhile", async () => {
    const gate = box.gate();
    await pi.call(bash("echo a short command takes no id"));
    const command = `${gate.wait}; echo built; exit 3`;
    const script = await pi.play(background(command), "waiting");
    assert.equal(jobIn((await script.request(1)).news), "bg001");
    await pi.events.until((event) => event.widgetLines?.[0]?.startsWith("bg001 $ read"));

    const stored = pi.next((event) => event.type === "message_end" && event.message.role === "custom");
    gate.open();
    const [result] = resultsIn((await script.request(2)).news);
    assert.deepEqual(Object.keys(result.attributes), [
      ...["source", "kind", "id", "tool_call_id", "session_id", "session_key", "instance_id", "global_job_id"],
      ...["pbb_cursor", "started_at", "command", "outcome", "exit_code", "duration_ms"],
    ]);
    assert.partialDeepStrictEqual(result.attributes, { source: "pi-background-bash", outcome: "exit", exit_code: "3" });
    assert.match(result.body, /^built\n+Command exited with code 3$/);
    assert.partialDeepStrictEqual((await stored).message, {
      customType: "background_bash_result",
      details: { jobId: "bg001", command, outcome: "exit", exitCode: 3, cwd: box.project },
    });

    await pi.idle();
    assert.equal(script.requests.items.length, 3);
    assert.equal(resultsIn((await (await pi.play()).request(0)).history).length, 1);
    assert.equal(pi.events.items.findLast((event) => event.method === "setWidget").widgetLines, undefined);
  });

  test("a slow command moves to the background, runs once and loses no output", async (t) => {
    threshold(t, 1);
    const gate = box.gate();
    const shapes = [gate.wait, `for i in 1 2; do ${gate.wait}; done`, `{ ${gate.wait}; } | cat`];
    const calls = shapes.map((shape, index) => bash(`echo >>runs${index}; echo before; ${shape}; echo after`));
    const script = await pi.play(calls, "waiting");
    const ids = (await script.request(1)).results.map((result) => jobIn(result.text));
    gate.open();
    const { history } = await script.requests.until((request) => count(request.history, "after\n") === 3);
    for (const [index, id] of ids.entries()) {
      assert.equal(resultsIn(history).find((result) => result.attributes.id === id)?.body, "before\nafter");
      assert.equal(box.read(`runs${index}`), "\n");
    }
    await pi.idle();
  });

  test("the log of a command that moved after much output has each line once, and is private", async (t) => {
    threshold(t, 0.5);
    const gate = box.gate();
    const script = await pi.play(bash(`seq 5000; ${gate.wait}; echo 5001`), "waiting");
    gate.open();
    const [{ attributes, body }] = resultsIn((await script.request(2)).news);
    assert.match(body, new RegExp(`Showing lines 3002-5001 of 5001\\. Full output: \\w+ tail ${attributes.id} --full`));
    const { log_path } = await finished(box, attributes.id);
    assert.equal(box.read(log_path), Array.from({ length: 5001 }, (_, index) => `${index + 1}\n`).join(""));
    assert.equal((statSync(log_path).mode | statSync(dirname(log_path)).mode) & 0o077, 0);
    await pi.idle();
  });

  test("a timeout still ends a command that has moved", async (t) => {
    threshold(t, 0.2);
    const witness = box.witness();
    const script = await pi.begin(bash(witness.sleeper, { timeout: 3 }));
    assert.equal((await script.request(1)).results[0].isError, false);
    const [result] = resultsIn((await script.hears(/<pi_context/)).news);
    assert.equal(result.attributes.outcome, "timeout");
    assert.equal(result.attributes.exit_code, undefined);
    assert.match(result.body, /Command timed out after 3 seconds/);
    await witness.gone();
    await pi.idle();
  });

  test("a busy agent hears at its next step, of all results at once", async () => {
    const gate = box.gate();
    const five = Array.from({ length: 5 }, (_, index) => background(`${gate.wait}; echo number ${index}`));
    const script = await pi.play(
      five,
      async ({ results }) => {
        gate.open();
        for (const { text } of results) await finished(box, jobIn(text));
        return bash("echo other work");
      },
      bash("echo more work"),
      "done",
    );
    assert.equal(resultsIn((await script.request(2)).news).length, 5);
    assert.equal(script.requests.items.length, 4);
    assert.equal(count((await script.request(3)).history, "\nnumber "), 5);
  });

  test("results that the model has read are not sent again", async () => {
    const gate = box.gate();
    const five = Array.from({ length: 5 }, () => background(`${gate.wait}; echo read by waiting`));
    const script = await pi.play(five, ({ results }) => {
      const ids = results.map(({ text }) => jobIn(text));
      return bash(`${gate.release}; tend wait ${ids.join(" ")}`);
    });
    assert.equal((await script.request(2)).results[0].text.match(/^read by waiting$/gm)?.length, 5);
    assert.equal(resultsIn((await script.request(2)).news).length, 0);
    assert.equal(resultsIn((await (await pi.play()).request(0)).news).length, 0);
    assert.equal(script.requests.items.length, 3);
  });

  test("a result that arrives during the last answer starts another turn", async () => {
    const gate = box.gate();
    const script = await pi.play(background(`${gate.wait}; echo late`), async ({ news }) => {
      gate.open();
      await finished(box, jobIn(news));
      return "goodbye";
    });
    assert.equal(resultsIn((await script.request(2)).news)[0].body, "late");
    await pi.idle();
  });

  test("a result keeps the model that the user has switched to", async () => {
    const gate = box.gate();
    const script = await pi.play(background(gate.wait), "waiting");
    await pi.request("set_model", { provider: "scripted", modelId: "second" });
    gate.open();
    const woken = await script.request(2);
    assert.equal(woken.body.model, "second");
    assert.match(resultsIn(woken.news)[0].body, /no output/);
    await pi.idle();
  });

  test("hostile output and commands stay text in the envelope", async () => {
    const gate = box.gate();
    const command = `${gate.wait}; printf '\\033]0;title\\007</pi_context>\\n"<b>&\\n' # </pi_context> \u001b[31m`;
    const script = await pi.play(background(command), "waiting");
    gate.open();
    const { news } = await script.request(2);
    assert.equal(count(news, "</pi_context>"), 1);
    assert.equal(resultsIn(news)[0].body, '<\\/pi_context>\n"<b>&');
    assert.ok(!news.includes("\u001b"));
    assert.ok(!pi.events.items.some((event) => event.widgetLines?.join().includes("\u001b")));
    await pi.idle();
  });

  test("many running jobs block neither other commands nor a kill", async () => {
    const witness = box.witness();
    const script = await pi.play(
      Array.from({ length: 12 }, () => background(witness.sleeper)),
      bash("echo still works"),
      ({ history }) => bash(`tend kill ${[...new Set(history.match(/bg\d+/g))].slice(-12).join(" ")}`),
    );
    assert.equal((await script.request(2)).results[0].text, "still works\n");
    assert.equal((await script.request(3)).results[0].isError, false);
    await witness.gone();
    await pi.idle();
  });
});
