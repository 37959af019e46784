import {
  bash,
  configureOpenCode,
  held,
  Server,
  task,
  taskBg,
  terminalOpenCode,
} from "../../tests/hosts/opencode/opencode.ts";
import type { Box } from "../../tests/hosts/support/box.ts";
import type { Call } from "../../tests/hosts/support/model.ts";
import { compare, inTurns } from "./measure.ts";

/** With tend, and plain with its own experimental background tasks. */
function launches(box: Box) {
  configureOpenCode(box);
  const env = { XDG_DATA_HOME: box.path("~/plain"), OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS: "true" };
  return [{ program: ["tend", "opencode"] }, { program: ["opencode"], env }];
}

const servers = (box: Box) => Promise.all(launches(box).map((launch) => Server.start(box, launch)));

/** The mean time of these calls, as OpenCode records it in whole milliseconds. */
async function callTime(server: Server, ...calls: Call[]): Promise<number> {
  const session = await server.session();
  await session.play(bash("true # warm"), ...calls);
  const parts = (await session.request("GET", "/message")).flatMap((message: any) => message.parts);
  const states = parts.filter((part: any) => part.type === "tool").map((part: any) => part.state);
  await session.request("DELETE");
  let total = 0;
  for (const { time, status, error } of states.slice(1)) {
    if (status !== "completed") throw new Error(error);
    total += time.end - time.start;
  }
  return total / calls.length;
}

export async function opencodeCalls(box: Box): Promise<void> {
  // OpenCode asks before a third identical call.
  const calls = Array.from({ length: 8 }, (_, index) => bash(`true # ${index}`));
  const [ours, plain] = await inTurns(
    41,
    (await servers(box)).map((server) => () => callTime(server, ...calls)),
  );
  compare("`true` in OpenCode", ours, "plain OpenCode", plain, { plus: 2 });
}

export async function opencodeTasks(box: Box): Promise<void> {
  const [tend, plain] = await servers(box);
  const inBackground = (server: Server, child: ReturnType<typeof held>) =>
    server === tend ? taskBg(child) : task(child, { background: true });
  const [started, native] = await inTurns(
    21,
    [tend, plain].map((server) => () => callTime(server, inBackground(server, held(box)))),
  );
  compare("`task_bg` in OpenCode", started, "its experimental background `task`", native, { plus: 50 });

  const answer = (server: Server) => async () => {
    const [session, child] = [await server.session(), held(box)];
    const script = await session.play(inBackground(server, child), "waiting");
    await child.request(0);
    const begun = performance.now();
    child.release();
    const request = await script.request(2);
    await session.idle();
    return request.at - begun;
  };
  const [ours, theirs] = await inTurns(21, [answer(tend), answer(plain)]);
  compare("A subagent's answer to idle OpenCode's request", ours, "the same", theirs, { plus: 100 });
}

export async function opencodeStart(box: Box): Promise<void> {
  const start = (launch: { program: string[] }) => async () => {
    const begun = performance.now();
    const terminal = await terminalOpenCode(box, launch);
    const elapsed = performance.now() - begun;
    await terminal.tmux("kill-server");
    return elapsed;
  };
  const [ours, plain] = await inTurns(11, launches(box).map(start));
  compare("OpenCode's start-up, to its prompt", ours, "plain OpenCode", plain, { times: 1.05 });
}
