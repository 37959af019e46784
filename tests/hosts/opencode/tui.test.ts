// The TUI plugin in a real terminal. The tests share one session, in order.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, before, test } from "node:test";
import { Box } from "../support/box.ts";
import type { Script, Step } from "../support/model.ts";
import type { Terminal } from "../support/terminal.ts";
import {
  bash,
  configureOpenCode,
  held,
  hostProcess,
  makeRepository,
  TEND_SETTINGS,
  task,
  taskBg,
  terminalOpenCode,
} from "./opencode.ts";

let box: Box;
let terminal: Terminal;

before(async () => {
  box = await Box.open();
  makeRepository(box);
  configureOpenCode(box, { permission: { bash: { "touch asked*": "ask" } } });
  box.write(TEND_SETTINGS, { subagents: { keys: { policy_editor: "ctrl+o" } } });
  terminal = await terminalOpenCode(box);
});
after(() => box.close());

async function submit(line: string): Promise<void> {
  await terminal.type(line);
  await terminal.shows(line);
  await terminal.press("Enter");
}

async function begin(...steps: Step[]): Promise<Script> {
  const script = box.model.script(...steps);
  await submit(script.prompt);
  await script.request(0);
  return script;
}

/** Plays a script until the agent rests. */
async function play(...steps: Step[]): Promise<Script> {
  const last = `Turn ${box.model.requests.items.length} is over`;
  const script = await begin(...steps, last);
  await terminal.shows((screen) => screen.includes(last) && !screen.includes("interrupt"));
  return script;
}

async function close(title: string): Promise<void> {
  await terminal.press("Escape");
  await terminal.hides(title);
}

test("with nothing to show, the keys keep their own meaning", async () => {
  await play();
  await terminal.type("/jobs");
  await terminal.shows("Tasks and jobs");
  await terminal.press("Enter");
  await terminal.shows(/Tasks and jobs +esc/);
  await close("Tasks and jobs");
  await terminal.press("Down", "C-f");
  await terminal.type("ac");
  await terminal.press("C-b");
  await terminal.type("b");
  assert.doesNotMatch(await terminal.shows("abc"), /Tasks and jobs|In the/);
  await terminal.press("C-c");
  await terminal.hides("abc");
});

test("the sidebar follows a task and a job, and a toast says when one ends", async () => {
  const child = held(box, "the survey");
  await play([
    taskBg(child, { description: "Survey" }),
    bash("echo a line of the log; sleep 300", { background: true }),
  ]);
  await terminal.shows(/general: Survey.*\n.*tsk_\w+ running \d+s/);
  await terminal.shows(/\$ echo a line.*\n.*bg001 running [2-9]\d*s/);
  await terminal.shows("2 in background");
  child.release();
  await terminal.shows(/┃ +tsk_\w+ done/);
  await terminal.shows(/tsk_\w+ completed \d+s/);
});

test("Down lists all work, and the detail view shows a job's log and kills it", async () => {
  await terminal.press("Down");
  await terminal.shows(/Tasks and jobs +esc.*\$ echo a line.*general: Survey/s);
  await terminal.press("Enter");
  await terminal.shows(/^[ ┃]+a line of the log.*x kill/ms);
  await terminal.press("x");
  await terminal.hides("x kill");
  assert.equal((await box.jobs()).find((job) => job.id === "bg001").ended_by, "user");
  await close("esc close");
});

test("Ctrl+F lists a task in front; Ctrl+B moves it and a command, and then lists the background", async () => {
  const [child, witness] = [held(box, "the review"), box.witness()];
  child.steps.unshift(bash("echo looked"));
  const script = await begin([task(child, { description: "Review" }), bash(witness.sleeper)], "Both moved");
  await Promise.all([witness.started(), child.request(1), terminal.shows(/tsk_\w+ passthrough/)]);
  await terminal.press("C-f");
  await terminal.shows(/In the foreground.*general: Review/s);
  await terminal.press("Enter");
  await terminal.shows(/rule .*bash: echo looked.*b background/s);
  await close("esc close");
  await terminal.press("C-b");
  for (const { text } of (await script.request(1)).results) assert.match(text, /moved to the background/i);
  await terminal.shows("Both moved");
  await terminal.press("C-b");
  await terminal.shows("In the background");
  await close("In the background");
  child.release();
  await script.hears(/the review/);
});

test("/task answers in a dialog while the agent is busy, with no request", async () => {
  const answer = Promise.withResolvers<string>();
  const script = await begin(() => answer.promise);
  await submit("/task list --status=completed");
  await terminal.shows(/STATUS.*completed.*Survey/s);
  await close("esc close");
  answer.resolve("Done thinking");
  await terminal.shows("Done thinking");
  assert.ok(script.requests.items.every(({ history }) => !history.includes("/task")));
});

test("the policy editor, on a configured key, saves a rule, and the picker of ask follows it", async () => {
  await terminal.press("C-o");
  await terminal.shows(/Subagent policy.*general +no rule/s);
  await terminal.type("general");
  await terminal.hides("explore");
  await terminal.press("Enter");
  await terminal.shows("Where general runs");
  await terminal.press("Up", "Enter");
  await terminal.shows(/general +ask/);
  await close("Subagent policy");
  const settings = JSON.parse(box.read(TEND_SETTINGS));
  assert.deepEqual(settings.subagents.default_mode_by_agent_name, { general: "ask" });

  box.write(TEND_SETTINGS, { subagents: { ...settings.subagents, picker_timeout_ms: 0 } });
  const picked = await begin(task(held(box)), "Picked");
  await terminal.shows(/Where should general run\?.*background.*foreground/s);
  await terminal.press("Enter");
  assert.match((await picked.request(1)).news, /runs in the background/);
  await terminal.shows("Picked");

  box.write(TEND_SETTINGS, { subagents: { ...settings.subagents, picker_timeout_ms: 300 } });
  const unanswered = await play(task(box.model.script("in front after all")));
  assert.match((await unanswered.request(1)).news, /in front after all/);
  await terminal.hides("Where should");
});

test("a background subagent's approval reaches the user", async () => {
  const script = await begin(taskBg(box.model.script(bash("touch asked"))));
  await terminal.shows(/Permission required.*touch asked/s);
  await terminal.press("Enter");
  await script.hears(/status="completed"/);
  assert.ok(existsSync(box.path("asked")));
});

test("so does that of a subagent in a worktree", async () => {
  box.write(TEND_SETTINGS, {});
  const script = await begin(taskBg(box.model.script(bash("touch asked-apart")), { worktree: true }));
  await terminal.shows("general asks for bash (touch asked-apart)");
  await terminal.press("Down", "Enter");
  await script.hears(/status="completed".*asked-apart/s);
});

test("kill -9 of the TUI ends its jobs", async () => {
  const witness = box.witness();
  await play(bash(`setsid ${witness.sleeper} >/dev/null 2>&1 &`));
  await witness.started();
  process.kill(hostProcess(box, await terminal.pid()), "SIGKILL");
  await witness.gone();
});
