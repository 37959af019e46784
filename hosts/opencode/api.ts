// OpenCode's own HTTP routes. The client that a plugin is given lacks some, and types others too narrowly.
import type { PluginInput } from "@opencode-ai/plugin";
import type { Agent } from "@opencode-ai/sdk/v2";

type Answer = { data?: unknown; error?: unknown };
type Transport = { request(options: object): Promise<Answer> };
type Method = "GET" | "POST" | "PATCH" | "DELETE";

/** The text of one of OpenCode's errors, which are `{ name, data: { message } }`. */
export function describe(error: unknown): string {
  const { name, message, data } = error as { name?: string; message?: string; data?: { message?: unknown } };
  return typeof data?.message === "string" ? data.message : (message ?? name ?? JSON.stringify(error));
}

/** OpenCode keeps agents, permissions and running sessions apart for each folder. */
export class Api {
  readonly directory: string;
  readonly worktree: string;
  readonly #input: PluginInput;
  #agents: Agent[] | undefined;

  constructor(input: PluginInput, directory: string = input.directory) {
    this.#input = input;
    this.directory = directory;
    this.worktree = directory === input.directory ? input.worktree : directory;
  }

  in(directory: string): Api {
    return new Api(this.#input, directory);
  }

  /** They change only with the settings, and then OpenCode starts its plugins anew. */
  async agents(): Promise<Agent[]> {
    this.#agents ??= await this.get<Agent[]>("/agent");
    return this.#agents;
  }

  get<T>(url: string): Promise<T> {
    return this.#send("GET", url);
  }

  post<T>(url: string, body?: object): Promise<T> {
    return this.#send("POST", url, body);
  }

  patch(url: string, body: object): Promise<unknown> {
    return this.#send("PATCH", url, body);
  }

  delete(url: string): Promise<unknown> {
    return this.#send("DELETE", url);
  }

  async #send<T>(method: Method, url: string, body?: object): Promise<T> {
    const transport = (this.#input.client as unknown as { _client: Transport })._client;
    const headers = { "content-type": "application/json", "x-opencode-directory": encodeURIComponent(this.directory) };
    const { data, error } = await transport.request({ method, url, body, headers });
    if (error) throw new Error(describe(error));
    return data as T;
  }
}
