/** @jsxImportSource @opentui/solid */
// The supervisor's questions, such as the picker of the `ask` policy, one at a time.
import type { JSX } from "@opentui/solid";
import type { Question } from "../../protocol.ts";
import type { Link } from "./link.ts";
import { createTicker } from "./sidebar.tsx";

type Asked = { id: number; question: Question; closesAt: number | undefined };

function Picker(props: { link: Link; asked: Asked; onAnswer: (choice: string) => void }): JSX.Element {
  const { DialogSelect } = props.link.api.ui;
  const { question, closesAt } = props.asked;
  const ticker = createTicker(() => closesAt !== undefined);
  const title = (): string => {
    ticker();
    return closesAt
      ? `${question.title} (${Math.max(0, Math.round((closesAt - Date.now()) / 1000))}s)`
      : question.title;
  };
  const options = question.options.map((option) => ({ title: option, value: option }));
  return <DialogSelect title={title()} options={options} onSelect={({ value }) => props.onAnswer(value)} />;
}

export class Questions {
  readonly #link: Link;
  /** The first is on screen. */
  readonly #waiting: Asked[] = [];

  constructor(link: Link) {
    this.#link = link;
  }

  ask(id: number, question: Question): void {
    const closesAt = question.timeout_ms ? Date.now() + question.timeout_ms : undefined;
    if (this.#waiting.push({ id, question, closesAt }) === 1) this.#showFirst();
  }

  withdraw(id: number): void {
    const index = this.#waiting.findIndex((asked) => asked.id === id);
    if (index === 0) this.#link.api.ui.dialog.clear();
    else if (index > 0) this.#waiting.splice(index, 1);
  }

  #showFirst(): void {
    const [asked] = this.#waiting;
    if (!asked) return;
    const { dialog } = this.#link.api.ui;
    let choice: string | null = null;
    const onAnswer = (chosen: string): void => {
      choice = chosen;
      dialog.clear();
    };
    const onClose = (): void => {
      if (this.#waiting[0] !== asked) return;
      this.#waiting.shift();
      this.#link.client.tell({ type: "answer", question: asked.id, choice });
      // OpenCode empties its dialogs after this call.
      if (this.#waiting.length > 0) setTimeout(() => this.#showFirst());
    };
    dialog.replace(() => <Picker link={this.#link} asked={asked} onAnswer={onAnswer} />, onClose);
    dialog.setSize("large");
  }
}
