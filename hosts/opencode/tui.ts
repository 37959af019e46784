// The TUI plugin: shows what the server plugin runs. It needs the server in the same process.
import type { TuiPluginApi, TuiPluginModule } from "@opencode-ai/plugin/tui";

/** OpenCode compiles each of a plugin's files at every start, and draws nothing until they are loaded. */
const LOAD_AFTER_MS = 300;

async function tui(api: TuiPluginApi): Promise<void> {
  const load = async (): Promise<void> => {
    const { start } = await import("./tui/start.tsx");
    if (!api.lifecycle.signal.aborted) start(api);
  };
  const complain = (error: unknown): void => api.ui.toast({ title: "tend", message: String(error), variant: "error" });
  setTimeout(() => load().catch(complain), LOAD_AFTER_MS);
}

export default { id: "tend", tui } satisfies TuiPluginModule;
