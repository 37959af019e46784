// What a person sees and presses, in a real terminal.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { Box } from "../support/box.ts";
import type { Step } from "../support/model.ts";
import { bash, terminalPi } from "../support/pi.ts";
import type { Terminal } from "../support/terminal.ts";
import { count, finished, jobIn, resultsIn } from "./results.ts";

describe("in one terminal", () => {
  let box: Box;
  let terminal: Terminal;
  before(async () => {
    box = await Box.open();
    terminal = await terminalPi(box, { columns: 80, rows: 30 });
  });
  after(() => box.close());

  async function begin(...steps: Step[]) {
    const script = box.model.script(...steps);
    await terminal.submit(script.prompt);
    return script;
  }

  test("a key moves a running command to the widget, and its result becomes a card", async () => {
    const gate = box.gate();
    const script = await begin(bash(`echo LIVE | tr A-Z a-z; ${gate.wait}; seq 20; exit 2`), "moved on", "noted");
    await terminal.shows(/^ live/m);
    await terminal.press("C-M-b");
    assert.equal(jobIn((await script.request(1)).news), "bg001");
    await terminal.shows(/moved on.*\n \d+s +bg001 \$ echo LIVE.*… *\n/s);
    gate.open();
    const screen = await terminal.shows((screen) => screen.includes("noted") && !/\d+s +bg001/.test(screen));
    assert.match(
      screen,
      /↳ bg001 failed\.\s+\$ echo LIVE.*earlier lines, ctrl\+o to expand.*\b20\s+Command exited with code 2\s+Took/s,
    );
    assert.doesNotMatch(screen, /pi_context/);
  });

  test("a command cannot read the keyboard", async () => {
    const script = await begin(bash("read -r x </dev/tty"), "no keyboard");
    assert.match((await script.request(1)).results[0].text, /\/dev\/tty: No such device/);
    await terminal.shows("no keyboard");
  });

  test("Esc ends only the command in front, and a result that was waiting is not lost", async () => {
    const [behind, front, gate] = [box.witness(), box.witness(), box.gate()];
    const script = await begin(
      bash(behind.sleeper, { background: true }),
      bash(`${gate.wait}; echo waited out Esc`, { background: true }),
      bash(front.sleeper),
    );
    await front.started();
    gate.open();
    await finished(box, "bg003");
    await terminal.press("Escape");
    await front.gone();
    await terminal.shows((screen) => screen.includes("Command aborted") && !screen.includes("Working"));
    assert.ok(await behind.alive());
    assert.equal(script.requests.items.length, 3);

    const { history } = await (await begin("resumed")).request(0);
    assert.equal(resultsIn(history).filter(({ body }) => body === "waited out Esc").length, 1);
    await terminal.shows("resumed");
    await box.run(["tend", "kill", "bg002"]);
    await terminal.shows("bg002 aborted");
    await terminal.hides("Working");
  });

  test("/jobs shows a live log as text, and stops the chosen job", async () => {
    const [first, second, gate] = [box.witness(), box.witness(), box.gate()];
    const hostile = "printf '\\033[2J\\033]0;x\\007LOG ONE\\n' | tr A-IK-Z a-ik-z";
    await begin(
      bash(`${hostile}; ${first.sleeper}`, { background: true }),
      bash(`seq -f row%g 100; ${gate.wait}; echo LATER | tr A-Z a-z; ${second.sleeper}`, { background: true }),
      "both run",
    );
    await terminal.shows("both run");
    await terminal.submit("/jobs");
    await terminal.shows(/→ bg004 +running.*\n log one/s);
    await terminal.press("Down");
    await terminal.shows(/→ bg005.* row100/s);
    gate.open();
    await terminal.shows(/row100\s+later/);
    await terminal.press("Left");
    assert.match(await terminal.hides("row100"), /row80/);
    await second.started();
    await terminal.press("x");
    await second.gone();
    await terminal.shows(/→ bg005 +(?!running)\w/);
    await terminal.press("Escape");
    await terminal.hides("esc close");
    assert.ok(await first.alive());
    await terminal.hides("Working");
  });

  test("a ! command is shown as in plain Pi, and quitting names what it stops", async () => {
    const witness = box.witness();
    await terminal.submit(`!${witness.sleeper} & echo TYPED | tr A-Z a-z`);
    await terminal.shows(/^ typed.*bg006/ms);
    await terminal.press("C-d");
    await witness.gone();
    assert.ok(count(await terminal.shows("To resume"), "bg004") > 0);
  });
});
