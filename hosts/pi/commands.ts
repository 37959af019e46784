// Slash commands are tend's own verbs, run as the user.
import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Readable } from "node:stream";
import { findBinary } from "../client.ts";
import type { Session } from "./session.ts";

export type Verb = { stop(): void; succeeded: Promise<boolean> };

/** Starts a verb in the session, and hands over all that it prints, or why it could not start. */
export function startVerb(session: Session, args: string[], onText: (text: string) => void): Verb {
  const child: ChildProcessByStdio<null, Readable, Readable> = spawn(findBinary(), ["__slash", ...args], {
    cwd: session.ctx.cwd,
    env: { ...process.env, ...session.opened?.variables },
    stdio: ["ignore", "pipe", "pipe"],
  });
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", onText);
  child.on("error", (error) => onText(error.message));
  return {
    stop: () => child.kill(),
    succeeded: new Promise((resolve) => child.on("close", (code) => resolve(code === 0))),
  };
}

export async function showVerb(session: Session, args: string[]): Promise<void> {
  // A verb that needs no supervisor still works without one.
  await session.open().catch(() => {});
  if (session.closed) return;
  let text = "";
  const verb = startVerb(session, args, (more) => {
    text += more;
  });
  const level = (await verb.succeeded) ? "info" : "error";
  session.show(text.trimEnd(), level);
}
