// The least that wakes Pi when a command ends: no log, no record and no cleanup.
import { spawn } from "node:child_process";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function (pi: ExtensionAPI): void {
  const message = { customType: "ended", content: "It has ended.", display: true };
  pi.registerTool({
    name: "start",
    label: "start",
    description: "Starts a command",
    parameters: { type: "object", properties: { command: { type: "string" } } },
    async execute(_id, { command }: { command: string }) {
      spawn("bash", ["-c", command], { stdio: "ignore" }).on("exit", () =>
        pi.sendMessage(message, { triggerTurn: true }),
      );
      return { content: [{ type: "text", text: "started" }], details: undefined };
    },
  });
}
