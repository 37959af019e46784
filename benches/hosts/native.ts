// Claude Code and Codex, whose own shell tools run through tend's wrapper.
import { bash, configureClaude, printClaude } from "../../tests/hosts/claude/driver.ts";
import { exec, execCodex } from "../../tests/hosts/codex/driver.ts";
import type { Box, Launch } from "../../tests/hosts/support/box.ts";
import type { Call, Script } from "../../tests/hosts/support/model.ts";
import type { Ended } from "../../tests/hosts/support/processes.ts";
import { compare, inTurns, median } from "./measure.ts";

const CALLS = 40;

type Headless = (box: Box, script: Script, launch: Launch & { program: string[] }) => Promise<Ended>;

async function measure(box: Box, name: string, program: string, headless: Headless, call: Call): Promise<void> {
  const programs = [["tend", program], [program]];
  const run = async (program: string[], calls: number) => {
    const [script, begun] = [box.model.script(...Array(calls).fill(call)), performance.now()];
    const { code, stderr } = await headless(box, script, { program });
    const requests = script.requests.items;
    if (code !== 0 || requests.length <= calls) throw new Error(stderr);
    const steps = requests.slice(1).map((request, index) => request.at - requests[index].at);
    return { start: requests[0].at - begun, step: median(steps) };
  };
  const [ours, plain] = await inTurns(
    15,
    programs.map((it) => async () => (await run(it, CALLS)).step),
  );
  compare(`\`true\` in ${name}, from request to request`, ours, `plain ${name}`, plain, { plus: 2 });
  const [start, plainStart] = await inTurns(
    21,
    programs.map((it) => async () => (await run(it, 0)).start),
  );
  compare(`${name}'s start-up, to its first request`, start, `plain ${name}`, plainStart, { times: 1.05 });
}

export function claude(box: Box): Promise<void> {
  configureClaude(box, { permissions: { allow: ["Bash"] } });
  return measure(box, "Claude Code", "claude", printClaude, bash("true"));
}

export function codex(box: Box): Promise<void> {
  return measure(box, "Codex", "codex", execCodex, exec("true"));
}
