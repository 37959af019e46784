// Tasks in git worktrees of their own.
import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { test } from "node:test";
import { Box } from "../support/box.ts";
import { bash, configurePi, RpcPi } from "../support/pi.ts";
import { commitProject, configureTend, finished, git, runTask, task } from "./support.ts";

async function repository(t: Parameters<typeof Box.open>[0]): Promise<Box> {
  const box = await Box.open(t);
  configurePi(box);
  configureTend(box, { subagents: { grants: { general: "full" } } });
  await commitProject(box);
  return box;
}

test("a subagent edits while its parent changes branch, and neither loses work", async (t) => {
  const box = await repository(t);
  const gate = box.gate();
  const child = box.model.script(bash("echo child >>notes.txt"), bash(`${gate.wait}; echo new >new.txt`), "edited");
  const pi = await RpcPi.start(box);
  const parent = await pi.play(task(child, { isolate: true, background: true }));
  await child.request(1);
  await git(box, "switch", "--quiet", "--create", "other");
  box.write("notes.txt", "parent\n");
  gate.open();

  const { news } = await parent.hears(/edited/);
  const [{ branch, worktree }] = await box.jobs();
  assert.ok(news.includes(branch) && news.includes("2 files changed"), news);
  assert.equal(await git(box, "show", `${branch}:notes.txt`), "first\nchild");
  assert.equal(box.read(`${worktree}/new.txt`), "new\n");
  assert.equal(await git(box, "status", "--short"), "M notes.txt");
  assert.equal(box.read("notes.txt"), "parent\n");
});

test("an untouched worktree is removed, comes back for a follow-up, and outlasts a kill", async (t) => {
  const box = await repository(t);
  configureTend(box, { subagents: { grants: { general: "full" }, worktree_by_agent_name: { "*": true } } });
  const untouched = await runTask(box, "--host", "pi", box.model.script("nothing to do").prompt);
  assert.ok(!existsSync(untouched.worktree));
  assert.equal(await git(box, "branch", "--format=%(refname:short)"), "main");

  const witness = box.witness();
  const script = box.model.script(bash(`echo half >draft.txt; ${witness.sleeper}`));
  const { id } = await runTask(box, "--resume", untouched.id, "--background", script.prompt);
  await witness.started();
  await box.run(["tend", "task", "kill", id]);
  await witness.gone();
  const killed = await finished(box, id);
  assert.deepEqual([killed.status, killed.worktree], ["killed", untouched.worktree]);
  assert.equal(box.read(`${killed.worktree}/draft.txt`), "half\n");
  assert.ok(killed.changes.includes(killed.worktree), killed.changes);
});

test("a task works in the same subfolder, and even an ignored file keeps its worktree", async (t) => {
  const box = await repository(t);
  box.write(".git/info/exclude", "*.out\n");
  mkdirSync(box.path("a part"));
  const { prompt } = box.model.script(bash("echo kept >build.out"), "built");
  const argv = ["tend", "task", "run", "--json", "--host", "pi", "--worktree", prompt];
  const { worktree } = JSON.parse((await box.run(argv, { cwd: box.path("a part") })).stdout);
  assert.equal(box.read(`${worktree}/a part/build.out`), "kept\n");
});

test("a worktree outside a repository fails before any model is asked", async (t) => {
  const box = await Box.open(t);
  const { error } = await runTask(box, "--host", "pi", "--worktree", "Hello");
  assert.match(error.message, /a worktree needs a git repository/);
  assert.equal(box.model.requests.items.length, 0);
});
