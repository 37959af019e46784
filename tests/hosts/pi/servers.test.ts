import assert from "node:assert/strict";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, RpcPi } from "../support/pi.ts";
import { bindPort } from "../support/processes.ts";
import { viteProject } from "../support/vite.ts";

test("an agent starts Vite, is woken by its error, restarts it and leaves the port free", async (t) => {
  const box = await Box.open(t);
  const vite = await viteProject(box);
  const pi = await RpcPi.start(box);

  const opening = await pi.play(bash(vite.start), bash(vite.fetchPage), bash("tend list"));
  assert.equal((await opening.request(1)).results[0].isError, false);
  assert.match((await opening.request(2)).news, /A page from Vite/);
  assert.match((await opening.request(3)).news, new RegExp(`web.*${vite.port}`));

  const breaking = await pi.play(bash(vite.breakModule), "waiting");
  // As a browser would, while the agent rests.
  await box.run(["sh", "-c", vite.fetchModule]);
  assert.match((await breaking.hears(/error/i)).news, /main\.ts/);
  await pi.idle();

  const mending = await pi.play(bash(`${vite.mendModule}; tend restart web`), bash(vite.fetchModule));
  assert.match((await mending.request(2)).results[0].text, /answer = 43/);
  await pi.quit();
  await bindPort(vite.port);
});

test("an agent drives a REPL, and is woken by a question and by a memory limit", async (t) => {
  const box = await Box.open(t);
  const [question, greed] = [box.gate(), box.gate()];
  box.write("ask", `${question.wait}; read -p 'Your name? ' name; echo "hello $name"`);
  box.write("greedy", `${greed.wait}; python3 -c 'x = b"x" * (256 << 20); input()'`);
  const pi = await RpcPi.start(box);

  await pi.call(bash("tend run --tty --name py --ready-line '>>>' -- python3"));
  assert.match((await pi.call(bash("tend send py 'print(6 * 7)'"))).text, /42\n>>>/);

  const asking = await pi.play(bash("tend run --tty --name ask -- bash ask"), "waiting");
  question.open();
  await asking.hears(/Your name\?/);
  await pi.idle();
  assert.match((await pi.call(bash("tend send ask tend"))).text, /hello tend/);

  const limited = await pi.play(bash("tend run --stdin --memory-limit 64MB -- bash greedy"), "waiting");
  greed.open();
  await limited.hears(/over its limit/);
  await pi.idle();
  assert.match((await pi.call(bash("tend send py 'print(7 * 8)'"))).text, /56\n>>>/);
});
