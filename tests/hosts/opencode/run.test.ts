// `opencode run`, which exits as soon as the agent rests.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import { bindPort } from "../support/processes.ts";
import { bash, configureOpenCode, runOpenCode, taskBg } from "./opencode.ts";

test("the run stays open for every result, lists denials, and is not held by a server", async (t) => {
  const box = await Box.open(t);
  configureOpenCode(box, { permission: { bash: { "touch asked": "ask" } } });
  const [port, gate] = [await bindPort(), box.gate()];
  const slow = box.model.script(bash(gate.wait), "the subagent's answer");
  const release = () => {
    gate.open();
    return "waiting";
  };
  const script = box.model.script(
    [
      bash(`${gate.wait}; echo the job is done`, { background: true }),
      bash(`python3 -m http.server ${port} -b 127.0.0.1`, { background: true }),
      taskBg(slow),
      taskBg(box.model.script(bash("touch asked"))),
    ],
    // Text before a call must not be taken for the end of the turn.
    [{ text: "One more thing." }, bash("true")],
    // A turn may also end with nothing at all. That leaves no trace, so this step is played twice.
    ({ news }) => (news.includes("a line of text") ? release() : []),
  );
  const { code, stdout, stderr } = await runOpenCode(box, script);
  assert.equal(code, 0, stderr);
  const { history } = script.requests.items.at(-1) ?? assert.fail();
  for (const result of [
    /\nthe job is done\n/g,
    /the subagent's answer/g,
    /denied for: bash \(touch asked\)/g,
    /listens on port/g,
  ]) {
    assert.equal(history.match(result)?.length, 1, `${result} in ${history}`);
  }
  assert.doesNotMatch(JSON.stringify(script.requests.items.map(({ body }) => body.messages)), /tend_hold/);
  assert.match(stdout, /^One more thing\.\nwaiting\n(ack\n)+$/);
  assert.match(stderr, /stopped 1 job: bg00\d .*http\.server/);
  await bindPort(port);
});
