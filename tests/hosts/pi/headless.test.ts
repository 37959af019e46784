// `pi -p` and JSON mode exit when the agent rests, so they have to be held for its jobs.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, jsonPi, printPi } from "../support/pi.ts";
import { bindPort } from "../support/processes.ts";
import { resultsIn } from "./results.ts";

test("print mode waits for a job, and not for leftovers or servers", async (t) => {
  const box = await Box.open(t);
  const [gate, leftover, ready, plain] = [box.gate(), box.witness(), await bindPort(), await bindPort()];
  const serve = (port: number) => `python3 -m http.server ${port} -b 127.0.0.1`;
  const script = box.model.script(
    bash(`${leftover.sleeper} &`),
    bash(`tend run --background --ready-port ${ready} -- ${serve(ready)}`),
    bash(`${gate.wait}; sleep 1; echo ok`, { background: true }),
    () => {
      gate.open();
      return "waiting";
    },
    bash(serve(plain), { background: true }),
    "serving",
    "final answer",
  );
  const { code, stdout, stderr } = await printPi(box, script);
  assert.equal(resultsIn((await script.request(4)).news)[0].body, "ok");
  assert.match((await script.request(6)).news, new RegExp(`bg004.*${plain}`, "s"));
  assert.deepEqual([code, stdout, script.requests.items.length], [0, "final answer\n", 7]);
  assert.match(stderr, /bg004/);
  assert.equal(await leftover.alive(), false);
  for (const port of [ready, plain]) await bindPort(port);
});

test("JSON mode waits up to the limit, and names what it cuts short", async (t) => {
  const box = await Box.open(t);
  box.write("~/.config/tend/config.jsonc", { jobs: { headless_wait_seconds: 4, background_after_seconds: 0.2 } });
  const [gate, endless] = [box.gate(), box.witness()];
  const script = box.model.script(bash(endless.sleeper), bash(`${gate.wait}; echo ok`), () => {
    gate.open();
    return "waiting";
  });
  const { code, events, stderr } = await jsonPi(box, script, { args: ["--no-session"] });
  assert.equal(resultsIn((await script.request(3)).news)[0].body, "ok");
  assert.deepEqual([code, events.at(-1).type], [0, "agent_settled"]);
  assert.match(stderr, /bg001/);
  assert.equal(await endless.alive(), false);
});
