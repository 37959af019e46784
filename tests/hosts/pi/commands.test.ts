// Commands that hang, leave things behind or flood a naive runner.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { after, before, describe, test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, RpcPi } from "../support/pi.ts";
import { bindPort, procFile } from "../support/processes.ts";
import { finished, jobIn } from "./results.ts";

describe("in one Pi", () => {
  let box: Box;
  let pi: RpcPi;
  before(async () => {
    box = await Box.open();
    // With no threshold, a call that would hang does hang, and fails its test.
    box.write("~/.config/tend/config.jsonc", { jobs: { background_after_seconds: 0, log_cap_bytes: 1 << 20 } });
    pi = await RpcPi.start(box, { env: { GIT_EDITOR: "vi", PAGER: "less" } });
  });
  after(() => box.close());

  const run = async (command: string) => (await pi.call(bash(command))).text;
  const record = async (id: string) => (await box.jobs()).find((job) => job.id === id);

  test("a call returns with its shell, and what it leaves becomes a job that ends quietly", async () => {
    for (const leftover of ["sleep 300", "while echo tick; do sleep 0.01; done"]) {
      const witness = box.witness();
      const reply = await run(`${witness.hold}; ${leftover} & echo started`);
      assert.match(reply, /^started$/m);
      assert.equal((await record(jobIn(reply))).running, true);
      const requests = box.model.requests.items.length;
      await box.run(["tend", "kill", jobIn(reply)]);
      await witness.gone();
      const next = await (await pi.play()).request(0);
      assert.match(next.news, new RegExp(jobIn(reply)));
      assert.equal(box.model.requests.items.length, requests + 1);
    }
  });

  test("a server started with & answers, and its log reaches the job's", async () => {
    const port = await bindPort();
    const id = jobIn(await run(`python3 -m http.server ${port} -b 127.0.0.1 &`));
    const fetch = `curl -so /dev/null -w %{http_code} --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:${port}`;
    assert.equal(await run(fetch), "200");
    await run(`tend kill ${id}`);
    assert.match(await run(`tend tail ${id}`), /"GET \/ HTTP\/1.1" 200/);
  });

  test("when a kill returns, even a server that ignores TERM has given up its port", async () => {
    const port = await bindPort();
    const server = `(trap '' TERM; exec python3 -m http.server ${port} -b 127.0.0.1) & wait`;
    await run(`tend run --background --name stubborn --ready-port ${port} -- "${server}"`);
    await assert.rejects(bindPort(port));
    await run("tend kill stubborn");
    await bindPort(port);
  });

  test("a kill lets a trap finish", async () => {
    const witness = box.witness();
    const command = `trap 'sleep 1; echo saved >state; exit' TERM; ${witness.sleeper} & wait`;
    const id = jobIn((await pi.call(bash(command, { background: true }))).text);
    await witness.started();
    await run(`tend kill ${id}`);
    assert.equal(box.read("state"), "saved\n");
    assert.partialDeepStrictEqual(await record(id), { outcome: "abort", ended_by: "model" });
  });

  test("git's editor and pager do not hang, and a rebase does not go ahead unedited", async () => {
    const commits = "for n in 1 2 3; do git commit -qm $n --allow-empty; done";
    await run(`git init -q . && git config user.name test && git config user.email test@example.com && ${commits}`);
    assert.equal((await pi.call(bash("git commit --allow-empty"))).isError, true);
    assert.equal((await pi.call(bash("git rebase -i HEAD~2"))).isError, true);
    assert.equal(await run("git log --format=%s"), "3\n2\n1\n");
  });

  test("the command's text is in no process's arguments", async () => {
    const name = `no-such-job-${process.pid}`;
    assert.equal(await run(`until ! pgrep -f ${name}; do sleep 1; done; echo ended`), "ended\n");
  });

  test("output through a process substitution is whole every time, and leaves no job", async () => {
    const script = await pi.play(...Array.from({ length: 40 }, () => bash("exec > >(sort); seq 3")));
    const replies = script.requests.items.slice(1).map((request) => request.results[0].text);
    assert.deepEqual(replies, Array(40).fill("1\n2\n3\n"));
  });

  test("reopening the output streams loses nothing", async () => {
    assert.equal(await run("echo a; echo b >/dev/stdout; echo c | tee /dev/stderr"), "a\nb\nc\nc\n");
  });

  test("a progress line is read as its last frame, and logged raw", async () => {
    const progress = "for i in $(seq 5000); do printf '\\r\\033[32m%d\\033[0m' $i; done; echo";
    assert.equal(await run(progress), "5000\n");
    const script = await pi.begin(bash(progress, { background: true }));
    const id = jobIn((await script.request(1)).news);
    assert.match((await script.hears(/<pi_context/)).news, />\n5000\n+<\/pi_context>/);
    assert.ok(box.read((await record(id)).log_path).startsWith("\r\u001b[32m1\u001b[0m\r"));
    await pi.idle();
  });

  test("a flood keeps its start and end within the cap, even from a job that follows its own log", async () => {
    const reply = await run("echo first; yes | head -c 50000000; echo last");
    assert.match(reply, /\nlast\n\n\[Showing lines \d+-25000002 of 25000002\./);
    const log = /Full output: (\S+)\]/.exec(reply)?.[1] as string;
    assert.ok(statSync(log).size < 1.1 * 2 ** 20);
    assert.match(box.read(log), /^first\n.*last\n$/s);

    const echo = "yes | head -c 100000; tend tail echo --follow";
    const id = jobIn(await run(`tend run --background --name echo --timeout 2 -- '${echo}'`));
    assert.ok(statSync((await finished(box, id)).log_path).size < 1.1 * 2 ** 20);
    await pi.play();
  });

  test("200 MB of zeros give a short reply, and Pi's memory stays flat", async () => {
    const peakKib = () => Number(/VmHWM:\s+(\d+)/.exec(procFile(pi.pid(), "status"))?.[1]);
    const before = peakKib();
    const reply = await run("head -c 200000000 /dev/zero");
    assert.match(reply, /binary/i);
    assert.ok(reply.length < 1000);
    assert.ok(peakKib() - before < 40_000);
  });

  test("what a user's own command leaves behind is a job too", async () => {
    const witness = box.witness();
    const { output, exitCode } = await pi.request("bash", { command: `${witness.sleeper} & echo started` });
    assert.equal(exitCode, 0);
    assert.match(output, /^started\n/);
    await witness.started();
    await pi.request("bash", { command: `tend kill ${jobIn(output)}`, excludeFromContext: true });
    await witness.gone();
    assert.equal((await record(jobIn(output))).ended_by, "user");
  });

  test("a user's own command can be aborted", async () => {
    const witness = box.witness();
    const result = pi.request("bash", { command: witness.sleeper });
    await witness.started();
    await pi.request("abort_bash");
    assert.equal((await result).cancelled, true);
    await witness.gone();
  });
});
