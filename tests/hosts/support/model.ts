// A scripted language model on loopback: Anthropic Messages, and Responses for Codex.
//
// A script is named in a prompt, so a subagent plays its own. The newest user message that names
// one decides, and its Nth step answers the Nth model turn after it. Past the last step, and in
// requests that offer no tools (titles, summaries), the answer is "ack".
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { Feed } from "./feed.ts";
import { messagesApi, responsesApi, type Turn } from "./model-wire.ts";

export type Call = { tool: string; input: unknown; namespace?: string };
export type Part = Call | { text: string };
/** Text, one tool call, a message of several parts, or an HTTP failure. */
export type Answer = string | Call | Part[] | { status: number };
/** A function may wait, which holds the model's answer back. */
export type Step = Answer | ((request: ModelRequest) => Answer | Promise<Answer>);

export type ModelRequest = {
  /** The request as the host sent it. */
  body: any;
  /** `performance.now()` on arrival. */
  at: number;
  script: Script | undefined;
  /** Which step of the script answers it. */
  step: number;
  /** Tool results since the model's last turn. */
  results: Turn["results"];
  /** All that is new since the model's last turn: tool results, then other text. */
  news: string;
  /** The same for the whole conversation. */
  history: string;
};

export class Script {
  /** Put this at the start of a line in a prompt. */
  readonly prompt: string;
  readonly steps: Step[];
  readonly requests = new Feed<ModelRequest>();

  constructor(number: number, steps: Step[]) {
    this.prompt = `play script ${number}.`;
    this.steps = steps;
  }

  /** The request that step `step` answers. It holds the results of the step before. */
  request(step: number): Promise<ModelRequest> {
    return this.requests.until((request) => request.step === step);
  }

  /** The first request whose news match. */
  hears(pattern: RegExp): Promise<ModelRequest> {
    return this.requests.until((request) => pattern.test(request.news));
  }
}

export class Model {
  readonly requests = new Feed<ModelRequest>();
  readonly #scripts: Script[] = [];
  readonly #server = createServer({ noDelay: true }, (request, response) => this.#serve(request, response));

  static async start(): Promise<Model> {
    const model = new Model();
    await once(model.#server.listen(0, "127.0.0.1"), "listening");
    return model;
  }

  /** Without `/v1`. */
  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** How many turns were asked for. Titles and summaries do not count: a host asks for those when it likes. */
  get turns(): number {
    return this.requests.items.filter(({ body }) => body.tools?.length).length;
  }

  script(...steps: Step[]): Script {
    const script = new Script(this.#scripts.length, steps);
    this.#scripts.push(script);
    return script;
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const send = (status: number, type: string, text: string) =>
      void response.writeHead(status, { "content-type": type }).end(text);
    // A host that is killed in mid-request leaves half a body.
    const body: any = incoming.method === "POST" && (await json(incoming).catch(() => undefined));
    if (!body || incoming.url?.includes("count_tokens")) return send(200, "application/json", '{"input_tokens":1}');

    const api = incoming.url?.endsWith("/responses") ? responsesApi : messagesApi;
    const request = this.#place(body, api.turns(body));
    this.requests.push(request);
    request.script?.requests.push(request);

    const step = request.script?.steps[request.step] ?? "ack";
    const answer = typeof step === "function" ? await step(request) : step;
    if (typeof answer === "object" && "status" in answer) {
      const error = { type: "error", error: { type: "invalid_request_error", message: "scripted failure" } };
      return send(answer.status, "application/json", JSON.stringify(error));
    }
    const reply = api.reply(body, typeof answer === "string" ? [{ text: answer }] : [answer].flat());
    if (!Array.isArray(reply)) return send(200, "application/json", JSON.stringify(reply));
    const frames = reply.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    send(200, "text/event-stream", frames.join(""));
  }

  #place(body: any, turns: Turn[]): ModelRequest {
    const named = (turn: Turn) => [...turn.texts.join("\n").matchAll(/^play script (\d+)\./gm)].at(-1)?.[1];
    const start = body.tools?.length ? turns.findLastIndex(named) : -1;
    const told = (turn: Turn) => [...turn.results.map((result) => result.text), ...turn.texts].join("\n");
    const last = turns[turns.length - 1];
    return {
      body,
      at: performance.now(),
      script: start < 0 ? undefined : this.#scripts[Number(named(turns[start]))],
      step: turns.length - 1 - start,
      results: last.results,
      news: told(last),
      history: turns.map(told).join("\n"),
    };
  }
}
