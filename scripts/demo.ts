import { styleText } from "node:util";
import { Box } from "../tests/hosts/support/box.ts";
import type { ModelRequest } from "../tests/hosts/support/model.ts";
import { bash, RpcPi } from "../tests/hosts/support/pi.ts";
import { isAlive, procFile } from "../tests/hosts/support/processes.ts";

const BUILD = "echo compiling; sleep 4; echo 'all 12 tests passed'";

function say(speaker: string, text: string): void {
  const time = `${(performance.now() / 1000).toFixed(1)}s`.padStart(6);
  const indented = text.trim().replaceAll("\n", `\n${" ".repeat(14)}`);
  console.log(`${styleText("dim", time)} ${styleText("bold", speaker.padEnd(6))} ${indented}`);
}

/** A step in which the model reads its news, then runs a command or just speaks. */
function turn(words: string, command?: string) {
  return ({ news, step }: ModelRequest) => {
    if (step > 0) say("reads", news);
    say("model", command ? `${words}\n$ ${command}` : words);
    return command ? bash(command) : words;
  };
}

async function demonstrate(box: Box): Promise<void> {
  box.write("~/.config/tend/config.jsonc", { jobs: { background_after_seconds: 2 } });
  say("demo", "Starting `tend pi`. The model is scripted; the 30 s threshold is cut to 2 s.");
  const pi = await RpcPi.start(box);
  const script = await pi.begin(
    turn("I'll run the slow build.", BUILD),
    turn("It is in the background, so I can work on.", "tend list"),
    turn("Nothing else to do. I'll end my turn."),
    turn("The result woke me. Now a daemon that detaches itself.", "setsid sleep 300 >/dev/null 2>&1 &"),
    turn("Done."),
  );
  await script.request(4);
  await pi.idle();

  const daemon = box.processes().find((pid) => procFile(pid, "comm") === "sleep\n");
  if (!daemon) throw new Error("the daemon did not start");
  say("demo", `The daemon is process ${daemon}. Now: kill -9 ${pi.pid()} (Pi).`);
  process.kill(pi.pid(), "SIGKILL");
  await pi.program.ended();
  if (isAlive(daemon)) throw new Error("the daemon outlived Pi");
  say("demo", `The daemon is gone.\n$ tend list --all\n${(await box.run(["tend", "list", "--all"])).stdout}`);
}

const box = await Box.open();
process.once("SIGINT", () => {
  box.close();
  process.exit(130);
});
try {
  await demonstrate(box);
} finally {
  box.close();
}
