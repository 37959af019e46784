// A short command must look the same to the model, to scripts and to the user as it does in plain Pi.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { after, before, describe, test } from "node:test";
import { Box } from "../support/box.ts";
import type { Call } from "../support/model.ts";
import { bash, configurePi, RpcPi } from "../support/pi.ts";

const withoutPaths = (value: unknown) => JSON.parse(JSON.stringify(value).replace(/\/[\w./-]+\.log/g, "LOG"));

function startBoth(box: Box, launch: object = {}): Promise<RpcPi[]> {
  return Promise.all([["pi"], ["tend", "pi"]].map((program) => RpcPi.start(box, { ...launch, program })));
}

async function observe(pi: RpcPi, call: Call) {
  const ended = pi.next((event) => event.type === "tool_execution_end" && !event.parentToolCallId);
  const read = await pi.call(call);
  return withoutPaths({ read, details: (await ended).result.details });
}

describe("beside plain Pi", () => {
  let box: Box;
  let plain: RpcPi;
  let tended: RpcPi;
  before(async () => {
    box = await Box.open();
    configurePi(box, { defaultTools: ["read", "bash", "edit", "write"] });
    box.env.PATH = `/first/on/the/path:${box.env.PATH}`;
    [plain, tended] = await startBoth(box);
  });
  after(() => box.close());

  const calls: Record<string, Call> = {
    "output on both streams": bash("echo out; sleep 0.05; echo err >&2"),
    "no output": bash("true"),
    "no final newline": bash("printf 'a\\n\\n  b  '"),
    "a failure": bash("echo why; exit 3"),
    "a silent failure": bash("exit 1"),
    "death by signal": bash("kill -9 $$"),
    "an unknown program": bash("no-such-program 2>/dev/null"),
    "a timeout": bash("echo so far; sleep 300", { timeout: 1.5 }),
    "a timeout of zero": bash("true", { timeout: 0 }),
    "a timeout that is too long": bash("true", { timeout: 1e9 }),
    "a character split across writes": bash("printf '\\342\\202'; sleep 0.2; printf '\\254\\n'"),
    "exactly the most lines": bash("seq 2000"),
    "too many lines": bash("seq 5000"),
    "too many bytes": bash("seq -f %0200g 1000; exit 2"),
    "one line that is too long": bash("head -c 100000 /dev/zero | tr '\\0' x"),
    "a read from standard input": bash("cat; echo $?"),
    "the shell's own state": bash("echo $0 $# $PWD; shopt -q login_shell; echo $?; umask; trap"),
    "the model's variables": bash("echo $PI_PROVIDER $PI_MODEL $PI_REASONING_LEVEL $AI_AGENT $PI_CODING_AGENT"),
  };
  for (const [name, call] of Object.entries(calls)) {
    test(`${name} gives the same result`, async () => {
      const [expected, actual] = await Promise.all([observe(plain, call), observe(tended, call)]);
      assert.deepEqual(actual, expected);
    });
  }

  test("commands know their session, and keep the order of the user's PATH", async () => {
    const { sessionId, sessionFile } = await tended.request("get_state");
    const { text } = await tended.call(bash('echo "$PI_SESSION_ID $PI_SESSION_FILE"; echo $PATH'));
    const [session, path] = text.split("\n");
    assert.equal(session, `${sessionId} ${sessionFile}`);
    assert.ok(path.includes(`${box.home}/.pi/agent/bin:`) && path.includes(box.env.PATH), path);
  });

  test("output that was cut is whole in the file that the reply names", async () => {
    const { text } = await tended.call(bash("seq 5000"));
    const log = readFileSync(/Full output: (\S+)\]/.exec(text)?.[1] as string, "utf8");
    assert.equal(log, Array.from({ length: 5000 }, (_, index) => `${index + 1}\n`).join(""));
  });

  test("output shows while the command runs, and an abort gives the same result", async () => {
    const abort = async (pi: RpcPi) => {
      const witness = box.witness();
      const live = pi.next((event) => event.partialResult?.content[0]?.text === "so far\n");
      const ended = pi.next((event) => event.type === "tool_execution_end");
      await pi.begin(bash(`${witness.hold}; echo so far; sleep 300`));
      await live;
      await pi.request("abort");
      await witness.gone();
      const { result, isError } = await ended;
      return { content: result.content, isError };
    };
    assert.deepEqual(await abort(tended), await abort(plain));
  });

  test("a user's own command gives the same result", async () => {
    for (const command of ["echo hi; exit 4", "printf '\\033[31mred\\033[0m\\r\\n'", "echo $PI_MODEL.", "seq 30000"]) {
      const [expected, actual] = await Promise.all([plain, tended].map((pi) => pi.request("bash", { command })));
      assert.deepEqual(withoutPaths(actual), withoutPaths(expected), command);
    }
  });

  test("other tools' long results reach the model untouched", async () => {
    box.write("long.txt", "line\n".repeat(3000));
    const call = { tool: "read", input: { path: "long.txt" } };
    assert.deepEqual(await tended.call(call), await plain.call(call));
  });

  test("the prompt grows by at most 1,150 bytes for bash and 2,300 in all", async (t) => {
    const size = async (pi: RpcPi, counts: (name: string) => boolean) => {
      const { system, tools } = (await (await pi.play()).request(0)).body;
      return Buffer.byteLength(JSON.stringify([system, tools.filter((tool: any) => counts(tool.name))]));
    };
    const added = async (counts: (name: string) => boolean) =>
      (await size(tended, counts)) - (await size(plain, counts));
    const [forBash, inAll] = [await added((name) => name === "bash"), await added(() => true)];
    t.diagnostic(`added bytes: ${forBash} for bash, ${inAll} in all`);
    assert.ok(forBash > 0 && forBash <= 1150, String(forBash));
    assert.ok(inAll > forBash && inAll < 2300, String(inAll));
  });
});

describe("beside plain Pi, with its shell settings and codemode", () => {
  let box: Box;
  let both: RpcPi[];
  before(async () => {
    box = await Box.open();
    box.write("~/my shell", '#!/bin/sh\nexport CHOSEN=yes\nexec /bin/bash "$@"\n', 0o755);
    box.write("~/.pi-background-bash/config.json", { autoBackgroundAfterSeconds: 0.5 });
    configurePi(box, {
      shellPath: "~/my shell",
      shellCommandPrefix: "greet() { echo hello; }",
      defaultTools: ["bash", "codemode"],
    });
    mkdirSync(box.path("doomed"));
    both = await startBoth(box, { cwd: box.path("doomed") });
  });
  after(() => box.close());

  /** Through a script, which no threshold applies to. */
  async function same(input: object, report = "result"): Promise<string> {
    const code = `try {
      const { wall_time_seconds, ...result } = await tools.bash(${JSON.stringify(input)});
      return JSON.stringify([typeof wall_time_seconds, ${report}]);
    } catch (error) { return "threw " + error.message; }`;
    const results = await Promise.all(both.map((pi) => pi.call({ tool: "codemode", input: { code } })));
    const [expected, actual] = results.map(({ text }) => withoutPaths(text).replace(/Wall time.*/, ""));
    assert.equal(actual, expected);
    return actual;
  }

  test("shellPath and shellCommandPrefix apply to the model and the user", async () => {
    assert.match(await same({ command: "greet; echo $CHOSEN" }), /hello\\nyes/);
    assert.equal((await both[1].request("bash", { command: "greet; echo $CHOSEN" })).output, "hello\nyes\n");
  });

  test("a script gets raw output and the exit code, and never a job in their place", async () => {
    assert.match(await same({ command: "sleep 1; printf 'a\\rb\\033[1m'; exit 3" }), /"exit_code":3/);
  });

  test("a script gets up to a mebibyte, and both ends of more", async () => {
    const summary = "{ ...result, output: [result.output.length, result.output.slice(0, 9), result.output.slice(-9)] }";
    assert.match(await same({ command: "seq 100000" }, summary), /"truncated":false/);
    assert.match(await same({ command: "seq 300000" }, summary), /"truncated":true/);
  });

  test("a timeout rejects a script's call", async () => {
    assert.match(await same({ command: "sleep 300", timeout: 0.2 }), /threw .*timed out/);
  });

  test("a missing folder and a missing shell are named", async () => {
    const causes = { doomed: /Working directory does not exist/, "~/my shell": /Custom shell path not found/ };
    for (const [path, cause] of Object.entries(causes)) {
      rmSync(box.path(path), { recursive: true });
      const [expected, actual] = await Promise.all(both.map((pi) => pi.call(bash("true"))));
      assert.deepEqual(actual, expected);
      assert.match(actual.text, cause);
    }
  });
});
