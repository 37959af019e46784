// pi-process-guard's slash commands, and /jobs away from a terminal.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, RpcPi } from "../support/pi.ts";

describe("slash commands", () => {
  let box: Box;
  let pi: RpcPi;
  before(async () => {
    box = await Box.open();
    box.write("~/.pi/agent/extensions/pi-process-guard/process-guard.json", { termGraceMs: 1234 });
    pi = await RpcPi.start(box);
  });
  after(() => box.close());

  test("the guard's state and settings are shown and changed with no model turn", async () => {
    assert.match(await pi.slash("/guard"), /1234/);
    assert.match(await pi.slash("/process-guard"), /guard/i);
    assert.match(await pi.slash("/process-guard doctor"), /store/i);
    await pi.slash("/plugin:pg disable");
    assert.match(await pi.slash("/plugin:pg status"), /disabled|off/);
    await pi.slash("/plugin:pg enable");
    assert.doesNotMatch(await pi.slash("/plugin:pg status"), /disabled|off/);
    assert.equal(box.model.requests.items.length, 0);
  });

  test("a mistake says what is valid", async () => {
    assert.match(await pi.slash("/plugin:pg sideways"), /enable/);
    assert.match(await pi.slash("/task list --status=nope"), /killed_on_disconnect/);
    assert.equal(pi.events.items.findLast((event) => event.method === "notify").notifyType, "error");
  });

  test("cleanup-session stops the jobs that ps and /jobs list, and the session goes on", async () => {
    const witness = box.witness();
    await pi.call(bash(witness.sleeper, { background: true }));
    assert.match(await pi.slash("/process-guard ps"), new RegExp(`\\b${await witness.started()}\\b`));
    assert.match(await pi.slash("/jobs"), /bg001 +running/);
    assert.match(await pi.slash("/process-guard cleanup-session"), /bg001|1 job/);
    assert.equal(await witness.alive(), false);
    assert.equal((await pi.call(bash("echo still here"))).text, "still here\n");
  });
});
