// Pi's entry point. Pi lists an extension under its file's name.
import type { ExtensionAPI, ExtensionFactory } from "@earendil-works/pi-coding-agent";
import { load } from "./load.ts";

export default async function (pi: ExtensionAPI): Promise<void> {
  let extension: ExtensionFactory;
  try {
    extension = await load("pi/tend.ts");
  } catch (error) {
    // Pi does not start if an extension throws here.
    pi.on("session_start", (_event, context) => {
      const text = `tend is not loaded. ${error}`;
      if (context.hasUI) context.ui.notify(text, "warning");
      else console.error(text);
    });
    return;
  }
  await extension(pi);
}
