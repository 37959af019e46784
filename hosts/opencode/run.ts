// Runs the `tend` command.
import { execFile } from "node:child_process";
import { findBinary, type Variables } from "../client.ts";

export type Output = { ok: boolean; text: string };

export function runTend(args: string[], cwd: string, variables: Variables = {}): Promise<Output> {
  const options = { cwd, env: { ...process.env, ...variables, NO_COLOR: "1" }, maxBuffer: 64 << 20 };
  return new Promise((resolve) => {
    execFile(findBinary(), args, options, (error, stdout, stderr) => {
      resolve({ ok: !error, text: (error ? stdout + stderr || error.message : stdout).trimEnd() });
    }).stdin?.end();
  });
}
