// OpenCode's own `bash` tool with tend as its shell.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, afterEach, before, test } from "node:test";
import { Box } from "../support/box.ts";
import { bindPort } from "../support/processes.ts";
import { viteProject } from "../support/vite.ts";
import { bash, configureOpenCode, Server, TEND_SETTINGS } from "./opencode.ts";

let box: Box;
let server: Server;

before(async () => {
  box = await Box.open();
  configureOpenCode(box, { permission: { bash: { "*": "allow", "touch denied*": "deny", "touch asked*": "ask" } } });
  server = await Server.start(box, { env: { GIT_EDITOR: "vi", PATH: `/x:${box.env.PATH}` } });
});
afterEach(() => void box.write(TEND_SETTINGS, {}));
after(() => box.close());

const moveAfter = (seconds: number) => box.write(TEND_SETTINGS, { jobs: { background_after_seconds: seconds } });

test("a short command gives its output and exit code, and becomes no job", async () => {
  const session = await server.session();
  const { text } = await session.call(bash("echo out; echo err >&2; exit 3"));
  assert.equal(text, "out\nerr\n");
  const parts = (await session.request("GET", "/message")).flatMap((message: any) => message.parts);
  assert.equal(parts.find((part: any) => part.tool === "bash").state.metadata.exit, 3);
  assert.deepEqual(await session.jobs(), []);
});

test("permission rules see the original command, in the background too", async () => {
  const session = await server.session();
  assert.equal((await session.call(bash("touch denied", { background: true }))).isError, true);
  const script = await session.begin(bash("touch asked", { background: true }));
  const request = await server.event("permission.asked", ({ sessionID }) => sessionID === session.id);
  assert.deepEqual(request.patterns, ["touch asked"]);
  assert.equal(existsSync(box.path("asked")), false);
  await server.request("POST", `/permission/${request.id}/reply`, { reply: "once" });
  await script.hears(/background_bash_result/);
  assert.deepEqual([existsSync(box.path("denied")), existsSync(box.path("asked"))], [false, true]);
});

test("a command that leaves a process behind returns at once and names the job that holds it", async () => {
  const session = await server.session();
  const witness = box.witness();
  assert.match((await session.call(bash(`${witness.sleeper} & echo started`))).text, /^started\n.*bg001/s);
  assert.match((await session.call(bash("while echo more; do sleep 0.05; done & echo started"))).text, /bg002/);
  assert.equal(await witness.alive(), true);
  await session.request("DELETE");
  await witness.gone();
});

test("a server left by one call answers the next, and its log has the request", async () => {
  const [session, port] = [await server.session(), await bindPort()];
  const script = await session.play(
    bash(`python3 -u -m http.server ${port} -b 127.0.0.1 &`),
    bash(`curl -sI --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:${port}/`),
    bash("tend kill bg001; tend tail bg001"),
  );
  assert.match((await script.request(2)).news, /200 OK/);
  assert.match((await script.request(3)).news, /"HEAD \/ HTTP/);
});

test("nothing waits for a keyboard, an editor or a pager", async () => {
  const git = "git -c user.name=t -c user.email=t@example.com";
  const commits = `git init -q r; cd r; for n in 1 2 3; do ${git} commit -q --allow-empty -m c$n; done`;
  const script = await (await server.session()).play(
    bash("read -r x </dev/tty; cat; echo done"),
    bash(`${commits}; ${git} commit --allow-empty; echo commit=$?; git log; ${git} rebase -i HEAD~2; echo rebase=$?`),
  );
  assert.match((await script.request(1)).news, /done\n$/);
  assert.match((await script.request(2)).news, /commit=1.*c3.*rebase=1/s);
});

test("a command does not find itself with pgrep, keeps the host's PATH, and loses no late output", async () => {
  const script = await (await server.session()).play(
    bash("pgrep -f no-such-job-here; echo found=$?"),
    bash("echo $PATH"),
    Array.from({ length: 40 }, (_, index) => bash(`exec > >(sort); seq 3 # ${index}`)),
  );
  assert.equal((await script.request(1)).news, "found=1\n");
  assert.match((await script.request(2)).news, /:\/x:.*\/usr\/bin/);
  assert.deepEqual(new Set((await script.request(3)).results.map(({ text }) => text)), new Set(["1\n2\n3\n"]));
});

test("a slow command moves to the background, runs once and loses no output", async () => {
  moveAfter(0.2);
  const [session, gate] = [await server.session(), box.gate()];
  const body = (name: string) => `echo ${name} >>runs; echo early; ${gate.wait}; echo late`;
  const commands = [body("a"), `for n in 1; do ${body("b")}; done`, `{ ${body("c")}; } | cat`];
  const script = await session.play(commands.map((command) => bash(command)));
  for (const { text } of (await script.request(1)).results) assert.match(text, /moved to the background as bg00\d/);
  gate.open();
  await script.requests.until(({ history }) => history.match(/>\nearly\nlate\n/g)?.length === 3);
  assert.deepEqual(box.read("runs").split("\n").sort(), ["", "a", "b", "c"]);
});

test("the timeout still applies after the move", async () => {
  moveAfter(0.1);
  const script = await (await server.session()).play(bash("sleep 300", { timeout: 2500 }));
  assert.match((await script.request(1)).news, /moved to the background/);
  await script.hears(/outcome="timeout"/);
});

test("a user's ! command never moves, and its leftovers are tracked under the typed text", async () => {
  moveAfter(0.05);
  const session = await server.session();
  const command = 'sleep 0.3; echo "waited"; sleep 300 &';
  const { parts } = await session.request("POST", "/shell", { agent: "build", command });
  assert.match(parts[0].state.output, /^waited\n/);
  assert.deepEqual(
    (await session.jobs()).map((job) => [job.command, job.running]),
    [[command, true]],
  );
});

test("an interrupt ends the command in front and not the one in the background", async () => {
  const [session, behind, inFront] = [await server.session(), box.witness(), box.witness()];
  await session.begin(bash(behind.sleeper, { background: true }), bash(`setsid ${inFront.sleeper} & wait`));
  await inFront.started();
  await session.request("POST", "/abort");
  await inFront.gone();
  assert.equal(await behind.alive(), true);
});

test("an agent starts Vite, is woken by a build error, restarts it, and the port is free afterwards", async () => {
  const [session, vite] = [await server.session(), await viteProject(box)];
  const first = await session.play(
    bash(vite.start),
    bash(vite.fetchPage),
    bash(`${vite.breakModule}; ${vite.fetchModule} >/dev/null`),
  );
  assert.match((await first.request(2)).news, /A page from Vite/);
  assert.match((await first.hears(/watch_match/)).news, /main\.ts/);
  await session.idle();
  const second = await session.play(bash(`${vite.mendModule}; tend restart web && ${vite.fetchModule}`));
  assert.match((await second.request(1)).news, /answer = 43/);
  await server.request("DELETE", `/session/${session.id}`);
  await box.run(["tend", "wait", ...(await session.jobs()).map((job) => job.global_id)]);
  await bindPort(vite.port);
});
