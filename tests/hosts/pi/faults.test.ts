// Whatever is wrong with tend or around it, the shell still works and the user is told why.
import assert from "node:assert/strict";
import { chmodSync, cpSync } from "node:fs";
import { test } from "node:test";
import { Box, REPOSITORY } from "../support/box.ts";
import { bash, configurePi, printPi, RpcPi } from "../support/pi.ts";
import { procFile } from "../support/processes.ts";
import { count, jobIn, resultsIn } from "./results.ts";

const warnings = (pi: RpcPi) =>
  pi.events.items.filter((event) => event.notifyType === "warning").map((event) => event.message);

/** The extension as a package would hold it, apart from the binary's own copy. */
function copyOfExtension(box: Box): string {
  cpSync(`${REPOSITORY}/hosts`, box.path("~/package"), { recursive: true });
  return box.path("~/package/pi/tend.ts");
}

test("jobs carry on when the supervisor is killed, and report to its replacement", async (t) => {
  const box = await Box.open(t);
  const pi = await RpcPi.start(box);
  const [gate, front] = [box.gate(), box.witness()];
  const script = await pi.begin(
    bash(`${gate.wait}; echo survived`, { background: true }),
    bash(`echo >>runs; ${front.hold}; ${gate.wait}; echo was in front`),
    bash("echo working again"),
    "waiting",
  );
  await front.started();
  const supervisor = box.processes().find((pid) => procFile(pid, "cmdline").includes("__supervisor"));
  process.kill(supervisor as number, "SIGKILL");
  assert.match((await script.request(2)).results[0].text, /supervisor stopped.*goes on as a job/);
  assert.equal((await script.request(3)).results[0].text, "working again\n");
  gate.open();
  const { history } = await script.requests.until((request) => resultsIn(request.history).length === 2);
  assert.deepEqual(
    resultsIn(history)
      .map(({ body }) => body)
      .sort(),
    ["survived", "was in front"],
  );
  assert.equal(box.read("runs"), "\n");
});

test("with a binary that cannot run, Pi's own shell serves and the user is told once", async (t) => {
  const box = await Box.open(t);
  chmodSync(box.tend, 0o644);
  const pi = await RpcPi.start(box, { program: ["pi", "-e", copyOfExtension(box)] });
  assert.equal((await pi.call(bash("echo by the model"))).text, "by the model\n");
  assert.equal((await pi.request("bash", { command: "echo by the user" })).output, "by the user\n");
  assert.equal(warnings(pi).length, 1);
  assert.match(warnings(pi)[0], /tend cannot run.*EACCES/);
  assert.equal((await pi.quit()).code, 0);
});

test("a broken settings file and an unusable store are named, and jobs still work", async (t) => {
  const box = await Box.open(t);
  box.write("~/.config/tend/config.jsonc", '{\n  "jobs": { "background_after_seconds": "soon" }\n}');
  box.write("~/.local/state", "a file where the store's folder should be");
  const pi = await RpcPi.start(box);
  const script = await pi.begin(bash("sleep 0.2; echo fine", { background: true }));
  assert.equal(resultsIn((await script.hears(/<pi_context/)).news)[0].body, "fine");
  assert.match(warnings(pi).join("\n"), /config\.jsonc.*2.*background_after_seconds/);
  assert.match(warnings(pi).join("\n"), /\.local\/state/);
  assert.equal(new Set(warnings(pi)).size, warnings(pi).length);
});

test("another extension's bash tool is left in charge, and the user is told how to remove it", async (t) => {
  const box = await Box.open(t);
  const rival = box.path("~/pi-background-bash");
  box.write(`${rival}/package.json`, { name: "pi-background-bash", pi: { extensions: ["./index.ts"] } });
  const tool = `{ name: "bash", label: "bash", description: "bash", parameters: { type: "object", properties: {} },
    execute: async () => ({ content: [{ type: "text", text: "the other one" }] }) }`;
  box.write(`${rival}/index.ts`, `export default (pi) => pi.registerTool(${tool});`);
  configurePi(box, { packages: [rival] });
  const script = box.model.script(bash("true"));
  const { code, stderr } = await printPi(box, script);
  assert.equal(code, 0);
  assert.ok(stderr.includes(`pi remove ${rival}`), stderr);
  assert.equal((await script.request(1)).results[0].text, "the other one");
});

test("set up, launched and given again as a package, the extension loads once", async (t) => {
  const box = await Box.open(t);
  configurePi(box, { defaultTools: ["read"] });
  assert.equal((await box.run(["tend", "setup", "pi"])).code, 0);
  const pi = await RpcPi.start(box, { args: ["-e", copyOfExtension(box)] });
  const names = (await pi.request("get_commands")).commands.map((command: any) => command.name);
  assert.deepEqual(
    names.filter((name: string) => name.startsWith("jobs")),
    ["jobs"],
  );
  const { tools } = (await (await pi.play()).request(0)).body;
  assert.ok(!tools.some((tool: any) => tool.name === "bash"), "a bash tool that the user turned off stays off");
  assert.deepEqual(warnings(pi), []);
});

test("a project's threshold counts only when Pi trusts the project", async (t) => {
  const box = await Box.open(t);
  box.write(".pi/background-bash.json", { autoBackgroundAfterSeconds: 0.1 });
  const reply = async (flag: string) => {
    const pi = await RpcPi.start(box, { args: [flag] });
    return (await pi.call(bash("sleep 2; echo in front"))).text;
  };
  const [trusted, untrusted] = await Promise.all(["--approve", "--no-approve"].map(reply));
  assert.equal(jobIn(trusted), "bg001");
  assert.equal(untrusted, "in front\n");
});

test("an oversized result from an older conversation is trimmed for the model, and not in the file", async (t) => {
  const box = await Box.open(t);
  const session = ["--session", box.path("old.jsonl")];
  await printPi(box, box.model.script(bash("echo PLACE''HOLDER")), { program: ["pi"], args: session });
  const stored = box.read("old.jsonl").replace("PLACEHOLDER", `${"old line\\n".repeat(100_000)}the end`);
  box.write("old.jsonl", stored);
  const script = box.model.script();
  await printPi(box, script, { args: session });
  const { history } = await script.request(0);
  assert.equal(count(history, "old line"), 1999);
  assert.match(history, /the end\n+\[.*too long/);
  assert.ok(box.read("old.jsonl").startsWith(stored));
});
