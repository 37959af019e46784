// Each case runs in plain OpenCode with its built-in `task`, then with ours in front and in the background.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, before, test } from "node:test";
import { Box } from "../support/box.ts";
import type { Call } from "../support/model.ts";
import { bash, configureOpenCode, Server, task } from "./opencode.ts";

const rule = (permission: string, pattern: string, action: string) => ({ permission, pattern, action });
const SETTINGS = {
  agent: {
    reader: {
      mode: "subagent",
      description: "Reads",
      model: "scripted/second",
      permission: { edit: "deny", bash: "deny" },
    },
    nesting: { mode: "subagent", description: "Delegates", permission: { task: "allow", todowrite: "allow" } },
    secret: { mode: "subagent", description: "Off limits" },
    guarded: { mode: "subagent", description: "Needs approval" },
  },
  permission: { external_directory: "allow" },
  experimental: { primary_tools: ["webfetch"] },
};
const PARENT_RULES = [
  rule("task", "secret", "deny"),
  rule("task", "guarded", "ask"),
  rule("bash", "touch forbidden*", "deny"),
  rule("glob", "*", "allow"),
  rule("external_directory", "/nowhere/*", "ask"),
];

let box: Box;
let plain: Server;
let ours: Server;
let runs = 0;

before(async () => {
  box = await Box.open();
  configureOpenCode(box, SETTINGS);
  box.write("mentioned.txt", "text of the mentioned file");
  plain = await Server.start(box, { program: ["opencode"], env: { XDG_DATA_HOME: box.path("~/plain") } });
  ours = await Server.start(box);
});
after(() => box.close());

type Case = { agent: string; voice?: object; reply?: string; mention?: string; userSays?: object[] };

/** What a subagent is given and gets away with. */
async function observe(server: Server, tool: string, { agent, voice = {}, reply, mention = "", userSays = [] }: Case) {
  const files = ["written", "run", "forbidden"].map((name) => `${name}${runs++}`);
  const attempts: Call[] = [
    { tool: "write", input: { filePath: box.path(files[0]), content: "x" } },
    bash(`touch ${files[1]}`),
    bash(`touch ${files[2]}`),
    task(box.model.script()),
  ];
  const child = box.model.script(attempts);
  const call = task(child, { subagent_type: agent, prompt: `${child.prompt} ${mention}` }, tool);
  const parent = box.model.script(call);
  const session = await server.session({ permission: PARENT_RULES });
  const turn = session.request("POST", "/message", {
    ...voice,
    parts: [{ type: "text", text: parent.prompt }, ...userSays],
  });
  const asked = reply && (await server.event("permission.asked", ({ sessionID }) => sessionID === session.id));
  if (asked) await server.request("POST", `/permission/${asked.id}/reply`, { reply });
  await turn;
  const question = asked && [asked.permission, asked.patterns, asked.always, asked.metadata];
  const isRefused = reply === "reject" || (await parent.request(1)).results[0].isError;
  if (isRefused) return { question, isRefused, children: (await session.children()).length };

  const { body, results, history } = await child.request(1);
  const [{ permission, title, agent: name, model }] = await session.children();
  const unique = new Set<string>(permission.map((entry: object) => JSON.stringify(entry)));
  return {
    question,
    child: { title, name, model },
    rules: [...unique].filter((entry) => !entry.includes("task_bg")),
    tools: body.tools.map((offered: any) => offered.name).filter((offered: string) => offered !== "task_bg"),
    failed: results.map((result) => result.isError),
    made: files.map((file) => existsSync(box.path(file))),
    readMention: history.includes("text of the mentioned file"),
  };
}

async function sideBySide(input: Case): Promise<any> {
  const builtIn = await observe(plain, "task", input);
  assert.deepEqual(await observe(ours, "task", input), builtIn);
  assert.deepEqual(await observe(ours, "task_bg", input), builtIn);
  return builtIn;
}

test("a child inherits the parent session's denials, its model and variant, and mentioned files", async () => {
  const voice = { model: { providerID: "scripted", modelID: "second" }, variant: "deep" };
  const seen = await sideBySide({ agent: "general", voice, mention: `See @${box.path("mentioned.txt")}.` });
  assert.deepEqual([seen.made, seen.readMention, seen.child.model.variant], [[true, true, false], true, "deep"]);
  assert.ok(!seen.tools.includes("task") && !seen.tools.includes("webfetch"));
});

test("a read-only agent changes nothing, and uses its own model", async () => {
  const seen = await sideBySide({ agent: "reader" });
  assert.deepEqual([seen.made, seen.child.model.id], [[false, false, false], "second"]);
});

test("an agent that may delegate is still held to OpenCode's depth limit", async () => {
  const seen = await sideBySide({ agent: "nesting" });
  assert.deepEqual([seen.tools.includes("task"), seen.failed[3]], [true, true]);
});

test("plan mode cannot start the general agent, and a denied agent cannot be started", async () => {
  assert.equal((await sideBySide({ agent: "general", voice: { agent: "plan" } })).isRefused, true);
  assert.equal((await sideBySide({ agent: "secret" })).isRefused, true);
});

test("an agent that the user names is exempt from the rule", async () => {
  assert.ok((await sideBySide({ agent: "secret", userSays: [{ type: "agent", name: "secret" }] })).child);
});

test("the user is asked the same question, and a refusal starts nothing", async () => {
  assert.equal((await sideBySide({ agent: "guarded", reply: "reject" })).children, 0);
});

test("the model is offered the built-in's advice, list of agents and bash arguments", async () => {
  const offered = async (server: Server) => {
    const { body } = await (await (await server.session()).play()).request(0);
    return Object.fromEntries(body.tools.map((tool: any) => [tool.name, tool]));
  };
  const [builtIn, replaced] = [await offered(plain), await offered(ours)];
  for (const name of ["task", "bash"]) {
    for (const line of builtIn[name].description.split("\n"))
      assert.ok(replaced[name].description.includes(line), line);
    assert.deepEqual(replaced[name].input_schema.required, builtIn[name].input_schema.required);
  }
  const names = (tool: any) => Object.keys(tool.input_schema.properties);
  assert.deepEqual(names(replaced.bash), [...names(builtIn.bash), "background"]);
});
