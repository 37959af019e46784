// Subagents as a person sees them, in a real terminal.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, terminalPi } from "../support/pi.ts";
import type { Terminal } from "../support/terminal.ts";
import { jobIn } from "./results.ts";

describe("in one terminal", () => {
  let box: Box;
  let terminal: Terminal;
  before(async () => {
    box = await Box.open();
    const subagents = { default_mode_by_agent_name: { general: "ask" }, picker_timeout_ms: 0 };
    box.write("~/.config/tend/config.jsonc", { subagents });
    terminal = await terminalPi(box, { columns: 100, rows: 30 });
  });
  after(() => box.close());

  const task = (prompt: string, description: string) => ({
    tool: "task",
    input: { subagent_type: "general", prompt, description },
  });

  test("the picker sends a task to the background, where the widget and /task show it", async () => {
    const gate = box.gate();
    const child = box.model.script(bash(gate.wait), "The answer is 42.");
    const script = box.model.script(task(child.prompt, "find the answer"), "delegated", "noted");
    await terminal.submit(script.prompt);
    const picker = await terminal.shows(/→ (back|fore)ground/i);
    await terminal.press(...(/→ background/i.test(picker) ? [] : ["Down"]), "Enter");
    const id = jobIn((await script.request(1)).news);
    await terminal.shows(new RegExp(`delegated.*\\d+s +${id} general: find the answer`, "s"));

    await terminal.submit("/task list");
    await terminal.shows(new RegExp(`${id} +running`));
    assert.equal(script.requests.items.length, 2);
    gate.open();
    await terminal.shows(new RegExp(`↳ ${id} .*The answer is 42\\..*noted`, "s"));
  });

  test("the key moves a task that runs in front, without a restart", async () => {
    await terminal.submit("/task policy fg");
    await terminal.shows(/foreground/);
    const [gate, witness] = [box.gate(), box.witness()];
    const child = box.model.script(bash(`${witness.hold}; ${gate.wait}`), "Moved and finished.");
    const script = box.model.script(task(child.prompt, "slow work"), "free again");
    await terminal.submit(script.prompt);
    await witness.started();
    await terminal.shows("task general: slow work");
    await terminal.press("C-M-b");
    await terminal.shows("free again");
    gate.open();
    await script.hears(/Moved and finished/);
    assert.equal(child.requests.items.length, 2);
  });
});
