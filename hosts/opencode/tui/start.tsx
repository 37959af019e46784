/** @jsxImportSource @opentui/solid */
import type { TuiPluginApi } from "@opencode-ai/plugin/tui";
import { createEffect, createRoot, onCleanup } from "solid-js";
import type { Announcement } from "../../client.ts";
import { addCommands, bindKeys } from "./keys.ts";
import { Link } from "./link.ts";
import { showDetails } from "./panels.tsx";
import { Questions } from "./questions.tsx";
import { Count, Sidebar } from "./sidebar.tsx";

/** After the context meter, and before the lists of servers and files. */
const SIDEBAR_ORDER = 150;

export function start(api: TuiPluginApi): void {
  // Warnings are left to the server plugin, which shows them in every client.
  const link = new Link(api, (event: Announcement) => {
    if (event.type === "toast") api.ui.toast({ message: event.text, variant: event.is_error ? "error" : "success" });
    if (event.type === "question") questions.ask(event.id, event.question);
    if (event.type === "question_closed") questions.withdraw(event.id);
  });
  const questions = new Questions(link);

  api.slots.register({
    order: SIDEBAR_ORDER,
    slots: {
      sidebar_content: (_context, props) => (
        <Sidebar link={link} session={props.session_id} onPick={(row) => showDetails(link, row)} />
      ),
      session_prompt_right: (_context, props) => <Count link={link} session={props.session_id} />,
    },
  });
  addCommands(link);
  api.event.on("session.created", ({ properties }) => {
    // Before it is on screen, so that its first task finds somebody to ask.
    if (!properties.info.parentID) link.open(properties.info.id);
  });

  const stop = createRoot((dispose) => {
    createEffect(() => {
      if (!link.session || !api.state.ready) return;
      // Read so that a failed attempt is repeated when the agent starts or stops.
      api.state.session.status(link.session)?.type;
      link.open(link.session);
    });
    createEffect(() => link.keys && onCleanup(bindKeys(link, link.keys)));
    return dispose;
  });
  api.lifecycle.onDispose(() => {
    stop();
    return link.client.end();
  });
}
