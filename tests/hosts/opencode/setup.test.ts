// How the plugins get into OpenCode, beside what the user has there already.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, configureOpenCode, SETTINGS, terminalOpenCode } from "./opencode.ts";

const TUI_SETTINGS = "~/.config/opencode/tui.json";

test("setup joins the list of plugins that is in force, and --remove restores every byte", async (t) => {
  const box = await Box.open(t);
  const own = '{\r\n  // Mine.\r\n  "plugin": ["mine"],\r\n}\r\n';
  box.write(SETTINGS, own);
  box.write(`${SETTINGS}c`, "{}");
  assert.equal((await box.run(["tend", "setup", "opencode"])).code, 0);
  assert.match(box.read(SETTINGS), /"mine".*current\/opencode\/server\.ts/s);
  assert.match(box.read(TUI_SETTINGS), /current\/opencode\/tui\.ts/);
  assert.equal((await box.run(["tend", "setup", "opencode", "--remove"])).code, 0);
  assert.deepEqual(
    [box.read(SETTINGS), box.read(`${SETTINGS}c`), existsSync(box.path(TUI_SETTINGS))],
    [own, "{}", false],
  );
});

test("the launcher after setup loads each plugin once, and keeps the settings in the user's variables", async (t) => {
  const box = await Box.open(t);
  configureOpenCode(box);
  await box.run(["tend", "setup", "opencode"]);
  box.write("~/own/plugin.ts", 'export default { id: "own", tui: async (api) => api.kv.set("own", true) };');
  const env = {
    OPENCODE_TUI_CONFIG: box.write("~/own/tui.json", { plugin: ["./plugin.ts"] }),
    OPENCODE_CONFIG_CONTENT: JSON.stringify({ shell: "/bin/sh" }),
  };
  const terminal = await terminalOpenCode(box, { env });
  const script = box.model.script([bash("echo $0"), bash("sleep 300", { background: true })]);
  await terminal.type(script.prompt);
  await terminal.shows(script.prompt);
  await terminal.press("Enter");
  const { results, body } = await script.request(1);
  assert.equal(results[0].text, "/bin/sh\n");
  assert.equal(JSON.stringify(body.tools).match(/tend restart/g)?.length, 1);
  assert.equal((await terminal.shows("bg001 running")).match(/Tasks and jobs/g)?.length, 1);
  assert.match(box.read("~/.local/state/opencode/kv.json"), /"own"/);
});
