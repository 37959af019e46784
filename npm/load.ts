// The package holds no plugins: the binary unpacks its own, so the two always match.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** The default export of a file under `hosts/`. */
export async function load<T>(plugin: string): Promise<T> {
  const tend = process.env.TEND_BIN || fileURLToPath(new URL("bin/tend", import.meta.url));
  const folder = execFileSync(tend, ["__plugins"], { encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] });
  return (await import(join(folder.trimEnd(), plugin))).default;
}
