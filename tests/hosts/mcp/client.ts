// A bare MCP client, for what real hosts cannot be made to send.
import type { Box } from "../support/box.ts";
import type { Program } from "../support/processes.ts";

const CLIENT = { name: "test", version: "1" };

/** What makes a request stand alone under the 2026-07-28 revision. */
export const inline = (capabilities: object = {}, name = CLIENT.name) => ({
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientInfo": { ...CLIENT, name },
  "io.modelcontextprotocol/clientCapabilities": capabilities,
});

export class Client {
  readonly program: Program;
  /** The id of the latest request. */
  id = 0;

  static async start(box: Box, argv = ["tend", "mcp", "--shell"]): Promise<Client> {
    const client = new Client(box, argv);
    await client.request("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: CLIENT });
    client.send({ method: "notifications/initialized" });
    return client;
  }

  constructor(box: Box, argv = ["tend", "mcp", "--shell"]) {
    this.program = box.start(argv);
  }

  sendLine(line: string): void {
    this.program.child.stdin.write(`${line}\n`);
  }

  send(message: object): void {
    this.sendLine(JSON.stringify({ jsonrpc: "2.0", ...message }));
  }

  /** The next message that matches. Call it before the action that causes the message. */
  async next(matches: (message: any) => unknown): Promise<any> {
    const { lines } = this.program;
    return JSON.parse(await lines.until((line) => matches(JSON.parse(line)), lines.items.length));
  }

  /** The whole response. The id comes last, as the TypeScript SDK sends it. */
  request(method: string, params: object = {}): Promise<any> {
    const id = ++this.id;
    this.send({ method, params, id });
    return this.next((message) => message.id === id);
  }

  /** A tool's structured reply. */
  async call(name: string, input: object = {}, _meta?: object): Promise<any> {
    const { result, error } = await this.request("tools/call", { name, arguments: input, _meta });
    if (error) throw new Error(error.message);
    return { ...result.structuredContent, isError: result.isError };
  }
}
