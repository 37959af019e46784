// Claude Code and Codex, whose own shell tools run through tend's wrapper.
import { bash, configureClaude, printClaude } from "../../tests/hosts/claude/driver.ts";
import { exec, execCodex } from "../../tests/hosts/codex/driver.ts";
import type { Box, Launch } from "../../tests/hosts/support/box.ts";
import type { Call, Script } from "../../tests/hosts/support/model.ts";
import type { Ended } from "../../tests/hosts/support/processes.ts";
import { compare, inTurns, median } from "./measure.ts";

const CALLS = 40;

type Way = Launch & { program: string[] };
type Launches = { program: string; floor: Way; floorName: string };
type Headless = (box: Box, script: Script, launch: Way) => Promise<Ended>;

/** `floor` is the plain host with the least that could stand in for tend. */
async function measure(box: Box, name: string, headless: Headless, call: Call, launches: Launches): Promise<void> {
  const run = async (launch: Way, calls: number) => {
    const [script, begun] = [box.model.script(...Array(calls).fill(call)), performance.now()];
    const { code, stderr } = await headless(box, script, launch);
    const requests = script.requests.items;
    if (code !== 0 || requests.length <= calls) throw new Error(stderr);
    if (requests.some(({ results }) => results.some(({ isError }) => isError))) throw new Error("a command failed");
    const steps = requests.slice(1).map((request, index) => request.at - requests[index].at);
    return { start: requests[0].at - begun, step: median(steps) };
  };
  const { program, floor, floorName } = launches;
  const ways = [{ program: ["tend", program] }, { program: [program] }, floor];
  const steps = await inTurns(
    15,
    ways.map((way) => async () => (await run(way, CALLS)).step),
  );
  compare(`\`true\` in ${name}, from request to request`, steps[0], `plain ${name}`, steps[1], { plus: 2 });
  compare("the same", steps[0], floorName, steps[2]);
  const starts = await inTurns(
    31,
    ways.map((way) => async () => (await run(way, 0)).start),
  );
  compare(`${name}'s start-up, to its first request`, starts[0], `plain ${name}`, starts[1], { times: 1.05 });
  compare("the same", starts[0], floorName, starts[2]);
}

export function claude(box: Box): Promise<void> {
  configureClaude(box, { permissions: { allow: ["Bash"] } });
  box.write("~/empty/.claude-plugin/plugin.json", { name: "empty" });
  box.write("~/empty/hooks/hooks.json", { modules: ["./mod.ts"] });
  box.write("~/empty/hooks/mod.ts", 'export function register(on) { on("turn.start", ($, e, next) => next(e)); }');
  // Claude Code takes all before the last " -" for the program.
  const env = { CLAUDE_CODE_SHELL_PREFIX: "/usr/bin/timeout -k1 60 /bin/bash '-c'" };
  const floor = { program: ["claude", "--plugin-dir", box.path("~/empty")], env };
  const floorName = "an empty mod, and `timeout` as the prefix";
  return measure(box, "Claude Code", printClaude, bash("true"), { program: "claude", floor, floorName });
}

export function codex(box: Box): Promise<void> {
  const script = [
    "case $BASH_EXECUTION_STRING in __CODEX_SNAPSHOT* | '') return ;; esac",
    'unset BASH_ENV; exec timeout 60 "$BASH" -c "$BASH_EXECUTION_STRING"',
  ];
  const setting = `shell_environment_policy.set.BASH_ENV="${box.write("~/start-up", script.join("\n"))}"`;
  const floor = { program: ["codex", "-c", setting] };
  return measure(box, "Codex", execCodex, exec("true"), {
    program: "codex",
    floor,
    floorName: "`timeout` in tend's place",
  });
}
