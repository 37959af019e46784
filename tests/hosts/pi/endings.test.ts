// What ends with a session or with Pi, and what does not.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, configurePi, RpcPi } from "../support/pi.ts";
import { isAlive } from "../support/processes.ts";
import { count, finished, jobIn, resultsIn } from "./results.ts";

const background = (command: string) => bash(command, { background: true });

/** Starts processes in every way that escapes plain Pi, and leaves a call running in front. */
async function litter(pi: RpcPi) {
  const witnesses = Array.from({ length: 6 }, () => pi.box.witness());
  const [a, b, c, d, e, f] = witnesses.map((witness) => witness.sleeper);
  await pi.request("bash", { command: `${a} >/dev/null 2>&1 &` });
  await pi.begin(
    background(`${b} & ${c}`),
    bash(`setsid ${d} >/dev/null 2>&1 &`),
    bash(`env -i /usr/bin/setsid ${e} >/dev/null 2>&1 &`),
    bash(f),
  );
  for (const witness of witnesses) await witness.started();
  return witnesses;
}

for (const [signal, installed] of [
  ["SIGKILL", false],
  ["SIGKILL", true],
  ["SIGHUP", true],
] as const) {
  test(`nothing outlives ${signal} of ${installed ? "plain pi after setup" : "tend pi"}`, async (t) => {
    const box = await Box.open(t);
    configurePi(box);
    if (installed) assert.equal((await box.run(["tend", "setup", "pi"])).code, 0);
    const bystander = box.start(["sleep", "300"]).child.pid as number;
    const pi = await RpcPi.start(box, installed ? { program: ["pi"] } : {});
    const witnesses = await litter(pi);
    process.kill(pi.pid(), signal);
    for (const witness of witnesses) await witness.gone();
    assert.partialDeepStrictEqual(await finished(box, "bg002"), { outcome: "abort", ended_by: "owner_died" });
    assert.ok(isAlive(bystander));
  });
}

test("new, fork, resume and reload end the session's jobs, and no other session hears of them", async (t) => {
  const box = await Box.open(t);
  const reloader = `export default (pi) => pi.registerCommand("again", { handler: (_, ctx) => ctx.reload() });`;
  const pi = await RpcPi.start(box, { args: ["-e", box.write("reload.ts", reloader)] });
  const first = (await pi.request("get_state")).sessionFile;
  const start = async () => {
    const witness = box.witness();
    // The job ends only as the session does, which is when a stale context would crash Pi.
    const { text } = await pi.call(background(`trap 'echo last words' TERM; setsid ${witness.sleeper} & wait`));
    await witness.started();
    return { witness, id: jobIn(text) };
  };
  const changes = [
    { change: () => pi.request("new_session"), idBefore: "bg001", isOwn: false },
    { change: () => pi.request("clone"), idBefore: "bg001", isOwn: false },
    { change: () => pi.request("switch_session", { sessionPath: first }), idBefore: "bg001", isOwn: true },
    { change: () => pi.request("prompt", { message: "/again" }), idBefore: "bg002", isOwn: true },
  ];
  for (const { change, idBefore, isOwn } of changes) {
    const { witness, id } = await start();
    assert.equal(id, idBefore);
    await change();
    assert.equal(await witness.alive(), false);
    const { news } = await (await pi.play()).request(0);
    if (!isOwn) assert.doesNotMatch(news, /bg\d/);
  }

  box.write("~/.config/tend/config.jsonc", { jobs: { stop_on_reload: false } });
  const gate = box.gate();
  const script = await pi.play(background(`${gate.wait}; echo crossed the reload`), "waiting");
  await pi.request("prompt", { message: "/again" });
  gate.open();
  assert.partialDeepStrictEqual(resultsIn((await script.request(2)).news), [
    { attributes: { id: "bg003" }, body: "crossed the reload" },
  ]);
  await pi.idle();

  const witnesses = await litter(pi);
  assert.equal((await pi.quit()).code, 0);
  for (const witness of witnesses) assert.equal(await witness.alive(), false);
  assert.deepEqual(
    (await box.jobs()).filter((job) => job.running),
    [],
  );
  assert.ok(!pi.events.items.some((event) => event.type === "extension_error"));
});

test("compaction ends nothing and is followed by a reminder; a kept job outlives Pi", async (t) => {
  const box = await Box.open(t);
  configurePi(box, { compaction: { keepRecentTokens: 1 } });
  const pi = await RpcPi.start(box);
  const [ordinary, gate] = [box.witness(), box.gate()];
  await pi.play(background(ordinary.sleeper), background(`${gate.wait}; echo outlived; exit 7`));
  await pi.call(bash("tend keep bg002"));
  await pi.request("compact");
  assert.ok(await ordinary.alive());
  const script = await pi.play(bash("tend status bg001 --json"));
  assert.match((await script.request(0)).news, /bg001.*sleep 300/s);
  assert.equal(JSON.parse((await script.request(1)).results[0].text).running, true);

  await pi.quit();
  assert.equal(await ordinary.alive(), false);
  assert.deepEqual(
    (await box.jobs()).filter((job) => job.running).map((job) => job.id),
    ["bg002"],
  );
  gate.open();
  const kept = await finished(box, "bg002");
  assert.equal(kept.exit_code, 7);
  assert.equal(box.read(kept.log_path), "outlived\n");
});

test("the user's default tmux server is spared and reported, and a private one is ended", async (t) => {
  const box = await Box.open(t);
  const pi = await RpcPi.start(box);
  const [shared, private_] = [box.witness(), box.witness()];
  await pi.call(bash("tmux new-session -d"));
  await pi.call(bash(`tmux -S private new-session -d ${private_.sleeper}`));
  await box.run(["tmux", "new-window", shared.sleeper]);
  await Promise.all([shared.started(), private_.started()]);
  const { stderr } = await pi.quit();
  await private_.gone();
  assert.ok(await shared.alive());
  assert.match(stderr, /tmux/);
});

test("after a crash, the resumed session hears once of what it lost and what it had not read", async (t) => {
  const box = await Box.open(t);
  const crashed = await RpcPi.start(box);
  const [witness, seenGate, unseenGate] = [box.witness(), box.gate(), box.gate()];
  const jobs = [`${seenGate.wait}; echo seen before`, witness.sleeper, `${unseenGate.wait}; echo not yet seen`];
  const early = await crashed.play(...jobs.map(background), "waiting", () => new Promise(() => {}));
  const { sessionFile } = await crashed.request("get_state");
  seenGate.open();
  // The model never answers, so the first result is stored but unconfirmed, and the other waits.
  await early.request(4);
  unseenGate.open();
  await finished(box, "bg003");
  process.kill(crashed.pid(), "SIGKILL");
  await finished(box, "bg002");

  const resumed = await RpcPi.start(box, { args: ["--session", sessionFile] });
  await resumed.play();
  const script = await resumed.play(background("sleep 300"));
  const { history, results } = await script.request(1);
  assert.equal(count(history, "\nseen before\n"), 1);
  assert.equal(count(history, "\nnot yet seen\n"), 1);
  assert.equal(resultsIn(history).filter(({ attributes }) => attributes.id === "bg002").length, 1);
  assert.equal(jobIn(results[0].text), "bg004");
});
