// Each host with tend beside the plain host, in turns. `scripts/bench` runs this; arguments pick groups.
import { Box } from "../../tests/hosts/support/box.ts";
import { client, mcp } from "./clients.ts";
import { claude, codex } from "./native.ts";
import { opencodeCalls, opencodeStart, opencodeTasks } from "./opencode.ts";
import { piCalls, piOutput, piSession, piStart, piWake } from "./pi.ts";

const GROUPS: Record<string, (box: Box) => Promise<void>> = {
  client,
  "pi-calls": piCalls,
  "pi-output": piOutput,
  "pi-wake": piWake,
  "pi-session": piSession,
  "pi-start": piStart,
  "opencode-calls": opencodeCalls,
  "opencode-tasks": opencodeTasks,
  "opencode-start": opencodeStart,
  claude,
  codex,
  mcp,
};

const wanted = process.argv.slice(2);
for (const [name, group] of Object.entries(GROUPS)) {
  if (wanted.length > 0 && !wanted.some((word) => name.startsWith(word))) continue;
  const box = await Box.open();
  try {
    await group(box);
  } finally {
    box.close();
  }
}
