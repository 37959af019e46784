// Times OpenCode with tend beside plain OpenCode, in interleaved rounds of one run.
//
//   cargo build --release && TEND_TEST_BINARY=target/release/tend node benches/opencode.ts [MEASURE...]
import {
  bash,
  configureOpenCode,
  held,
  Server,
  task,
  taskBg,
  terminalOpenCode,
} from "../tests/hosts/opencode/opencode.ts";
import { Box } from "../tests/hosts/support/box.ts";
import type { Call } from "../tests/hosts/support/model.ts";

type Contender = { isPlain: boolean; program: string[]; env: Record<string, string>; box: Box };
type Measure = {
  title: string;
  rounds: number;
  sample(contender: Contender, server: () => Promise<Server>): Promise<number>;
};

/** From the model's request to its next one, so that it covers every hook. */
async function roundTrip(server: Server, call: Call): Promise<number> {
  const script = await (await server.session()).play(bash("true # warm"), call);
  return (await script.request(2)).at - (await script.request(1)).at;
}

/** The call's time as OpenCode records it. */
async function callTime(server: Server, call: Call): Promise<number> {
  const session = await server.session();
  await session.play(bash("true # warm"), call);
  const parts = (await session.request("GET", "/message")).flatMap((message: any) => message.parts);
  const { time, status, error } = parts.findLast((part: any) => part.type === "tool").state;
  if (status !== "completed") throw new Error(error);
  await session.request("DELETE");
  return time.end - time.start;
}

const MEASURES: Record<string, Measure> = {
  start: {
    title: "start to the TUI's prompt (ms)",
    rounds: 7,
    async sample({ box, program, env }) {
      const begun = performance.now();
      const terminal = await terminalOpenCode(box, { program, env });
      const elapsed = performance.now() - begun;
      await terminal.tmux("kill-server");
      return elapsed;
    },
  },
  true: {
    title: "`true`, from request to request (ms)",
    rounds: 61,
    sample: async (_, server) => roundTrip(await server(), bash("true")),
  },
  call: {
    title: "`true`, the call alone (ms)",
    rounds: 61,
    sample: async (_, server) => callTime(await server(), bash("true")),
  },
  task: {
    title: "`task_bg`; plain: its experimental background `task` (ms)",
    rounds: 21,
    sample: async ({ box, isPlain }, server) =>
      callTime(await server(), isPlain ? task(held(box), { background: true }) : taskBg(held(box))),
  },
  wake: {
    title: "a job's exit to the request; plain: a prompt to the request (ms)",
    rounds: 21,
    async sample({ box, isPlain }, server) {
      const [session, gate] = [await (await server()).session(), box.gate()];
      const script = await session.play(bash(isPlain ? "true" : gate.wait, { background: true }), "waiting");
      const begun = performance.now();
      gate.open();
      const request = await (isPlain ? (await session.begin()).request(0) : script.request(2));
      await session.idle();
      return request.at - begun;
    },
  },
  answer: {
    title: "a subagent's answer to its idle parent's request; plain: as for `task` (ms)",
    rounds: 21,
    async sample({ box, isPlain }, server) {
      const [session, child] = [await (await server()).session(), held(box)];
      const script = await session.play(isPlain ? task(child, { background: true }) : taskBg(child), "waiting");
      await child.request(0);
      const begun = performance.now();
      child.release();
      const request = await script.request(2);
      await session.idle();
      return request.at - begun;
    },
  },
};

const box = await Box.open();
try {
  configureOpenCode(box);
  const plainEnv = { XDG_DATA_HOME: box.path("~/plain"), OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS: "true" };
  const hosts = [
    { isPlain: true, program: ["opencode"], env: plainEnv, box },
    { isPlain: false, program: ["tend", "opencode"], env: {}, box },
  ].map((contender) => {
    let started: Promise<Server> | undefined;
    return { contender, server: () => (started ??= Server.start(box, contender)) };
  });
  console.log("| Median | plain OpenCode | tend | Difference | Ratio |\n|---|---|---|---|---|");
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(MEASURES)) {
    const { title, rounds, sample } = MEASURES[name];
    const samples: number[][] = [[], []];
    // The first round warms caches and is not counted.
    for (let round = 0; round <= rounds; round++) {
      for (const [index, { contender, server }] of hosts.entries())
        samples[index].push(await sample(contender, server));
    }
    const [plain, ours] = samples.map((times) => times.slice(1).sort((a, b) => a - b)[rounds >> 1]);
    const cells = [plain, ours, ours - plain].map((time) => time.toFixed(1));
    console.log(`| ${title} | ${cells.join(" | ")} | ${(ours / plain).toFixed(2)}× |`);
  }
} finally {
  await box.close();
}
