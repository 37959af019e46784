// The two wire formats that the scripted model speaks.
import { randomUUID } from "node:crypto";
import type { Part } from "./model.ts";

/** What the model is told between two of its own turns. */
export type Turn = { texts: string[]; results: { text: string; isError: boolean }[] };

type Api = {
  turns(body: any): Turn[];
  /** A list is sent as a stream of events. */
  reply(body: any, answer: Part[]): any;
};

const newId = (prefix: string) => `${prefix}_${randomUUID().replaceAll("-", "").slice(0, 20)}`;
const parts = (content: any): any[] => (typeof content === "string" ? [{ text: content }] : (content ?? []));
const texts = (content: any): string[] => parts(content).flatMap((part) => part.text ?? []);

function splitTurns(items: any[], isModel: (item: any) => boolean, add: (turn: Turn, item: any) => void): Turn[] {
  const turns: Turn[] = [{ texts: [], results: [] }];
  items.forEach((item, index) => {
    if (!isModel(item)) add(turns[turns.length - 1], item);
    else if (index === 0 || !isModel(items[index - 1])) turns.push({ texts: [], results: [] });
  });
  return turns;
}

export const messagesApi: Api = {
  turns: (body) =>
    splitTurns(
      body.messages ?? [],
      (message) => message.role === "assistant",
      (turn, message) => {
        turn.texts.push(...texts(message.content));
        for (const part of parts(message.content).filter((part) => part.type === "tool_result")) {
          turn.results.push({ text: texts(part.content).join("\n"), isError: part.is_error === true });
        }
      },
    ),

  reply(body, answer) {
    const content: any[] = answer.map((part) =>
      "text" in part
        ? { type: "text", text: part.text }
        : { type: "tool_use", id: newId("toolu"), name: part.tool, input: part.input },
    );
    const stop_reason = answer.some((part) => "tool" in part) ? "tool_use" : "end_turn";
    const usage = { input_tokens: 10, output_tokens: 5 };
    const message = { id: newId("msg"), type: "message", role: "assistant", model: body.model, usage };
    if (!body.stream) return { ...message, content, stop_reason };
    const blocks = content.flatMap((block, index) => {
      const [empty, delta] =
        block.type === "text"
          ? [{ text: "" }, { type: "text_delta", text: block.text }]
          : [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }];
      return [
        { type: "content_block_start", index, content_block: { ...block, ...empty } },
        { type: "content_block_delta", index, delta },
        { type: "content_block_stop", index },
      ];
    });
    return [
      { type: "message_start", message: { ...message, content: [], stop_reason: null } },
      ...blocks,
      { type: "message_delta", delta: { stop_reason }, usage },
      { type: "message_stop" },
    ];
  },
};

export const responsesApi: Api = {
  turns: (body) =>
    splitTurns(
      body.input ?? [],
      (item) => item.role === "assistant" || item.type === "function_call" || item.type === "custom_tool_call",
      (turn, item) => {
        if (item.output === undefined) turn.texts.push(...texts(item.content));
        else turn.results.push({ text: texts(item.output).join("\n"), isError: false });
      },
    ),

  reply(_body, answer) {
    const items = answer.map((part) =>
      "text" in part
        ? { type: "message", role: "assistant", id: newId("msg"), content: [{ type: "output_text", text: part.text }] }
        : {
            type: "function_call",
            call_id: newId("call"),
            name: part.tool,
            namespace: part.namespace,
            arguments: JSON.stringify(part.input),
          },
    );
    const id = newId("resp");
    return [
      { type: "response.created", response: { id } },
      ...items.map((item) => ({ type: "response.output_item.done", item })),
      { type: "response.completed", response: { id, usage: { input_tokens: 10, output_tokens: 5, total_tokens: 15 } } },
    ];
  },
};
