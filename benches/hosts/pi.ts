import { join } from "node:path";
import { type Box, MODULES } from "../../tests/hosts/support/box.ts";
import type { Call } from "../../tests/hosts/support/model.ts";
import { bash, RpcPi } from "../../tests/hosts/support/pi.ts";
import { procFile } from "../../tests/hosts/support/processes.ts";
import { compare, inTurns, timed } from "./measure.ts";

const TEND = ["tend", "pi"];
const PLAIN = ["pi"];
const PROCESSES = ["pi", "-e", join(MODULES, "@aliou/pi-processes")];
const MINIMAL = ["pi", "-e", join(import.meta.dirname, "minimal-extension.ts")];

const startAll = (box: Box, ...programs: string[][]) =>
  Promise.all(programs.map((program) => RpcPi.start(box, { program })));

/** From the model's first call to the request that holds its last result, for each call. */
async function perCall(pi: RpcPi, call: Call, calls = 1): Promise<number> {
  await pi.request("new_session");
  const script = await pi.play(...Array(calls).fill(call));
  const last = await script.request(calls);
  if (last.results[0].isError) throw new Error(last.news);
  return (last.at - (await script.request(0)).at) / calls;
}

export async function piCalls(box: Box): Promise<void> {
  const hosts = await startAll(box, TEND, PLAIN);
  const [ours, plain] = await inTurns(
    41,
    hosts.map((pi) => () => perCall(pi, bash("true"), 40)),
  );
  compare("`true` as a `bash` call in Pi", ours, "plain Pi", plain, { times: 1 });
}

export async function piOutput(box: Box): Promise<void> {
  const script = "yes 'a line of ordinary build output' | head -c 200000000";
  const flood = bash(script);
  // A first start compiles the extension, and that would be the peak.
  await (await RpcPi.start(box)).quit();
  const hosts = await startAll(box, TEND, PLAIN);
  const peak = (pi: RpcPi) => Number(/VmHWM:\s+(\d+)/.exec(procFile(pi.pid(), "status"))?.[1]) / 1024;
  for (const pi of hosts) await pi.call(bash("seq 100000"));
  const before = peak(hosts[0]);
  await hosts[0].call(flood);
  const after = peak(hosts[0]);
  const toFile = async () => {
    await box.run(["rm", "-f", "file"]);
    return timed(() => box.run(["bash", "-c", `${script} | cat >file`]));
  };
  const [ours, plain, floor] = await inTurns(9, [...hosts.map((pi) => () => perCall(pi, flood)), toFile]);
  compare("200 MB of output in Pi", ours, "plain Pi", plain, { times: 0.33 });
  compare("the same", ours, "`\\| cat > file`", floor);
  compare("Pi's peak memory after it", after, "before", before, { plus: 10 }, "MB");
}

export async function piWake(box: Box): Promise<void> {
  const hosts = await startAll(box, TEND, MINIMAL, PROCESSES);
  const starters: ((command: string) => Call)[] = [
    (command) => bash(command, { background: true }),
    (command) => ({ tool: "start", input: { command } }),
    (command) => ({ tool: "process", input: { action: "start", name: "job", command } }),
  ];
  const wake = (pi: RpcPi, index: number) => async () => {
    const [gate, job] = [box.gate(), box.witness()];
    await pi.request("new_session");
    const script = await pi.play(starters[index](`${job.hold}; ${gate.wait}; exit 1`), "waiting");
    await job.started();
    const start = performance.now();
    gate.open();
    const request = await script.request(2);
    await pi.idle();
    return request.at - start;
  };
  const [ours, minimal, processes] = await inTurns(101, hosts.map(wake));
  compare("A job's exit to idle Pi's request", ours, "a minimal extension", minimal, { plus: 3 });
  compare("the same", ours, "pi-processes", processes);
}

export async function piSession(box: Box): Promise<void> {
  const [tend, plain] = await startAll(box, TEND, PLAIN);
  const renew = (pi: RpcPi) => async () => {
    await pi.call(pi === tend ? bash("sleep 300", { background: true }) : bash("true"));
    return timed(() => pi.request("new_session"));
  };
  const [ours, theirs] = await inTurns(31, [renew(tend), renew(plain)]);
  compare("Pi's `/new` with a job running", ours, "plain Pi", theirs, { plus: 50 });

  const [task, read] = await inTurns(15, [
    () => perCall(tend, { tool: "task_bg", input: { subagent_type: "general", prompt: "hello" } }),
    () => perCall(plain, { tool: "read", input: { path: box.write("note", "hello") } }),
  ]);
  compare("`task_bg` in Pi, from request to request", task, "plain Pi's `read`", read, { plus: 50 });

  const answer = async () => {
    const { promise, resolve } = Promise.withResolvers<string>();
    const child = box.model.script(() => promise);
    await tend.request("new_session");
    const script = await tend.play(
      { tool: "task_bg", input: { subagent_type: "general", prompt: child.prompt } },
      "waiting",
    );
    await child.request(0);
    const start = performance.now();
    resolve("an answer");
    const request = await script.request(2);
    await tend.idle();
    return request.at - start;
  };
  const prompt = async () => {
    const start = performance.now();
    return (await (await plain.play()).request(0)).at - start;
  };
  const [answered, prompted] = await inTurns(15, [answer, prompt]);
  compare("A child Pi's answer to its idle parent's request", answered, "a prompt to the request", prompted, {
    plus: 100,
  });
}

export async function piStart(box: Box): Promise<void> {
  const start = (program: string[]) => async () => {
    const begun = performance.now();
    const pi = await RpcPi.start(box, { program });
    const elapsed = performance.now() - begun;
    await pi.quit();
    return elapsed;
  };
  const [ours, plain, minimal, processes] = await inTurns(31, [TEND, PLAIN, MINIMAL, PROCESSES].map(start));
  compare("Pi's start-up", ours, "plain Pi", plain, { times: 1.05 });
  compare("the same", ours, "a minimal extension", minimal);
  compare("the same", ours, "pi-processes", processes);
}
