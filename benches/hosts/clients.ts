// The plugins' client and the MCP server, with no host around them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Client } from "../../hosts/client.ts";
import { Client as McpClient } from "../../tests/hosts/mcp/client.ts";
import type { Box } from "../../tests/hosts/support/box.ts";
import { compare, inTurns, timed } from "./measure.ts";

/** As Pi does it. */
const ownSpawn = ({ env, project }: Box) =>
  timed(() =>
    once(
      spawn("/bin/bash", ["-c", "true"], { env, cwd: project, detached: true, stdio: ["ignore", "pipe", "pipe"] }),
      "close",
    ),
  );

export async function client(box: Box): Promise<void> {
  process.env.TEND_BIN = box.tend;
  const plugin = new Client({ host: "pi", interactive: false, onEvent() {}, env: box.env });
  await plugin.open({ session: "one" });
  const call = { type: "run", session: "one", origin: "model", command: "true", shell: "/bin/bash" } as const;
  const run = () => timed(() => plugin.request({ ...call, cwd: box.project, env: box.env }));
  const [ours, theirs] = await inTurns(1001, [run, () => ownSpawn(box)]);
  compare("`true` from the plugins' client", ours, "Node's own spawn", theirs, { times: 0.7 });
  await plugin.end();
}

export async function mcp(box: Box): Promise<void> {
  const server = await McpClient.start(box);
  const { id } = await server.call("shell", { command: "seq 1000000", background: true });
  await server.call("job_wait", { id });
  const call = (tool: string, input?: object) => () => timed(() => server.call(tool, input));
  const [shell, own, list, output, ping] = await inTurns(301, [
    call("shell", { command: "true" }),
    () => ownSpawn(box),
    call("job_list"),
    call("job_output", { id }),
    () => timed(() => server.request("ping")),
  ]);
  compare("`true` through MCP's `shell`", shell, "Node's own spawn", own);
  compare("MCP's `job_list`", list, "`ping`", ping);
  compare("MCP's `job_output` of a 7 MB log", output, "`ping`", ping);
}
