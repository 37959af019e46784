// pi-background-bash's command, as a model in Pi runs it.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { after, before, describe, test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, RpcPi } from "../support/pi.ts";
import { envelopesIn, finished, jobIn } from "./results.ts";

/** Runs pbb through Pi's bash tool, with only the PATH that the extension provides. */
async function pbb(pi: RpcPi, args: string) {
  const { text } = await pi.call(bash(`pbb ${args} 2>errors; echo "code $?"`));
  const [, stdout, code] = /^(.*)code (\d+)\n$/s.exec(text) ?? assert.fail(text);
  const stderr = pi.box.read("errors");
  return { code: Number(code), stdout, stderr, ...envelopesIn(stdout || stderr)[0] };
}

const json = async (pi: RpcPi, args: string) => JSON.parse((await pbb(pi, `${args} --json`)).stdout);
const startJob = async (pi: RpcPi, command: string) => jobIn((await pi.call(bash(command, { background: true }))).text);

describe("pbb", () => {
  let box: Box;
  let pi: RpcPi;
  let self: any;
  before(async () => {
    box = await Box.open();
    pi = await RpcPi.start(box);
    self = await json(pi, "self");
  });
  after(() => box.close());

  test("self gives the session's identity, which commands also have as variables", async () => {
    const { sessionId, sessionFile } = await pi.request("get_state");
    const sessionKey = createHash("sha256").update(`${sessionId}\n${sessionFile}`).digest("hex").slice(0, 24);
    assert.partialDeepStrictEqual(self, { kind: "pbb.self", schemaVersion: 1, sessionId, sessionKey, sessionFile });
    assert.match(self.instanceId, new RegExp(`^pbb_${pi.pid()}_[0-9a-f]{8}$`));
    const { attributes, body } = await pbb(pi, "whoami");
    assert.deepEqual(JSON.parse(body), self);
    assert.equal(
      Object.keys(attributes).join(" "),
      "source kind schema_version session_id session_key session_file instance_id lane scope",
    );
    const { text } = await pi.call(bash("echo $PBB_SESSION_ID $PBB_SESSION_KEY $PBB_INSTANCE_ID $PBB_ROOT"));
    assert.equal(text, `${sessionId} ${sessionKey} ${self.instanceId} ${self.root}\n`);
    assert.equal((await pbb(pi, "")).body, "No background bash jobs in scope.");
  });

  test("list, status and tail describe a finished job", async () => {
    const script = await pi.begin(bash('seq 100; echo "</pi_context>"; exit 3', { background: true }));
    await script.hears(/<pi_context/);
    await pi.idle();
    const instance = self.instanceId;
    const list = await pbb(pi, "ls");
    assert.partialDeepStrictEqual(list.attributes, { kind: "pbb.list", jobs: "1", jobs_exited: "1" });
    const row = `- job=bg001 global=${instance}:bg001 status=exited exit=3 age=\\d+s instance=${instance} owner=live`;
    assert.match(list.body, new RegExp(`^${row} pgid=\\d+ cmd="seq 100; .*exit 3"$`));

    const status = await pbb(pi, `status ${instance}:bg001`);
    assert.partialDeepStrictEqual(status.attributes, { job_id: "bg001", status: "exited", exit_code: "3" });
    const record = { jobId: "bg001", outcome: "exit", exitCode: 3, cwd: box.project, runner: "pbb", ownerLive: true };
    assert.partialDeepStrictEqual(JSON.parse(status.body), record);
    assert.partialDeepStrictEqual(await json(pi, "status"), { kind: "pbb.list", jobs: [record] });

    assert.equal((await pbb(pi, "tail bg001 -n 3")).body, "100\n<\\/pi_context>\nCommand exited with code 3");
    assert.equal((await pbb(pi, "tail bg001")).body.split("\n").length, 80);
    assert.match((await json(pi, "tail bg001 --full")).log, /^1\n2\n.*<\/pi_context>\n/s);
    assert.equal((await pbb(pi, "kill bg001")).body, "bg001 is not running; no kill requested");
  });

  test("a cursor gives only what is new", async () => {
    const [gate, first, second] = [box.gate(), box.witness(), box.witness()];
    const id = await startJob(pi, `echo one; ${first.hold}; ${gate.wait}; echo two; ${second.sleeper}`);
    await first.started();
    const { attributes, body } = await pbb(pi, `tail ${id}`);
    assert.equal(body, "one");
    gate.open();
    await second.started();
    assert.equal((await pbb(pi, `tail ${id} --since ${attributes.cursor}`)).body, "two");
  });

  test("kill sends the chosen signal, and ends a child that has left the group", async () => {
    const witness = box.witness();
    const id = await startJob(pi, `trap 'echo >hung-up' HUP; setsid ${witness.sleeper} & wait`);
    await witness.started();
    const { attributes, body } = await pbb(pi, `kill ${id} --signal HUP`);
    assert.partialDeepStrictEqual(attributes, { kind: "pbb.kill", job_id: id, owner_live: "true", requested: "true" });
    assert.match(body, new RegExp(`^kill requested for ${id}\n`));
    assert.equal(await witness.alive(), false);
    assert.equal(box.read("hung-up"), "\n");
    assert.equal((await json(pi, `status ${id}`)).job.status, "abort");
  });

  test("mistakes get their own exit codes", async () => {
    const unknown = await pbb(pi, "tail nope");
    assert.deepEqual([unknown.code, unknown.stdout, unknown.body], [2, "", "unknown job nope"]);
    assert.partialDeepStrictEqual(unknown.attributes, { kind: "pbb.error", error: "unknown_job" });
    for (const args of ["frobnicate", "tail", "list --scope galaxy", "kill bg001 --signal NOPE", "tail bg001 -n x"]) {
      assert.equal((await pbb(pi, args)).code, 2, args);
    }
    const outside = await box.run([(await pi.call(bash("command -v pbb"))).text.trim(), "list"]);
    assert.equal(outside.code, 3);
    assert.equal(envelopesIn(outside.stderr)[0].attributes.error, "missing_identity");
  });

  test("a second Pi on the session reaches the first one's jobs only when it asks to, and sees it die", async () => {
    const [witness, kept] = [box.witness(), box.witness()];
    const [id, keptId] = [await startJob(pi, witness.sleeper), await startJob(pi, kept.sleeper)];
    await pi.call(bash(`tend keep ${keptId}`));
    const other = await RpcPi.start(box, { args: ["--session", self.sessionFile] });
    assert.deepEqual((await json(other, "list")).jobs, []);
    assert.equal((await pbb(other, `kill ${id}`)).code, 2);
    assert.equal((await json(other, `status ${id} --scope session`)).job.ownerLive, true);

    process.kill(pi.pid(), "SIGKILL");
    await finished(box, id);
    const instances = await pbb(other, "instances");
    assert.partialDeepStrictEqual(instances.attributes, { source: "pil", instances: "2" });
    assert.match(instances.body, new RegExp(`- instance=${self.instanceId} live=false `));
    assert.match((await pbb(other, `list --instance ${self.instanceId}`)).body, /status=running .* owner=stale/);
    assert.ok(await kept.alive());
    assert.equal((await pbb(other, `kill --stale --instance ${self.instanceId} ${keptId}`)).code, 0);
    await kept.gone();
  });
});

test("pi-lane's identity is honoured, even with no session file", async (t) => {
  const box = await Box.open(t);
  const lane = { SESSION_ID: "lane-session", SESSION_KEY: "lane-key", INSTANCE_ID: "lane-one", CURRENT_LANE: "main" };
  const env = Object.fromEntries(Object.entries(lane).map(([name, value]) => [`PI_LANE_${name}`, value]));
  const pi = await RpcPi.start(box, { env, args: ["--no-session"] });
  const script = await pi.begin(bash("sleep 0.2", { background: true }));
  const [{ attributes }] = envelopesIn((await script.hears(/<pi_context/)).news);
  const identity = { session_id: "lane-session", session_key: "lane-key", instance_id: "lane-one", lane: "main" };
  assert.partialDeepStrictEqual(attributes, { ...identity, global_job_id: "lane-one:bg001" });
  await pi.idle();
  assert.partialDeepStrictEqual((await pbb(pi, "status lane-one:bg001")).attributes, identity);
  assert.equal((await json(pi, "self")).hasLaneEnv, true);
});
