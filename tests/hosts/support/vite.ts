// A small real Vite project, and the commands with which an agent works on it.
import type { Box } from "./box.ts";
import { bindPort } from "./processes.ts";

export async function viteProject(box: Box) {
  const port = await bindPort();
  box.write("index.html", '<h1>A page from Vite</h1><script type="module" src="/main.ts"></script>');
  box.write("main.ts", "export const answer: number = 42;\n");
  const vite = `vite --host 127.0.0.1 --port ${port} --strictPort`;
  return {
    port,
    start: `tend run --background --name web --ready-port ${port} --watch '(?i)error' -- ${vite}`,
    fetchPage: `curl -s 127.0.0.1:${port}/`,
    fetchModule: `curl -s 127.0.0.1:${port}/main.ts`,
    breakModule: "echo 'export const = ;' >main.ts",
    mendModule: "echo 'export const answer: number = 43;' >main.ts",
  };
}
