// The things that tend is installed from, made from the last commit and served on loopback.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { promisify } from "node:util";
import { type Box, REPOSITORY } from "../hosts/support/box.ts";

const WORK = join(REPOSITORY, "target/check-install");
export const SOURCE = join(WORK, "source");
export const PROFILE = process.env.INSTALL_PROFILE ?? "release";

/** Builds share the user's toolchain and one cache, whatever home they are started from. */
const BUILD_ENV = {
  CARGO_HOME: process.env.CARGO_HOME ?? join(homedir(), ".cargo"),
  RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(homedir(), ".rustup"),
  CARGO_TARGET_DIR: join(WORK, "target"),
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(CARGO|RUSTUP)_/.test(name))),
};

/** Unlike a box, this waits as long as a build takes. */
export async function run([program, ...args]: string[], cwd = SOURCE, env = process.env): Promise<string> {
  const options = { cwd, env: { ...env, ...BUILD_ENV }, maxBuffer: 64 << 20 };
  const running = promisify(execFile)(program, args, options);
  running.child.stdin?.end();
  return (await running).stdout;
}

export async function checkOut(): Promise<void> {
  rmSync(SOURCE, { recursive: true, force: true });
  await run(["git", "clone", "--quiet", REPOSITORY, SOURCE], REPOSITORY);
  // Cargo would take its build of an earlier commit from the same URL for this one's.
  await run(["cargo", "clean", "--package", "tend", "--profile", PROFILE]);
}

export function cargoInstall(box: Box, ...source: string[]): Promise<string> {
  return run(["cargo", "install", "--locked", "--profile", PROFILE, "--root", box.root, ...source]);
}

/** Gives the box a `cargo` that builds as the other checks do. */
export async function lendCargo(box: Box): Promise<void> {
  const cargo = (await run(["sh", "-c", "command -v cargo"])).trim();
  box.write(join(box.root, "bin/cargo"), `#!/bin/sh\nexec '${cargo}' "$@" --profile ${PROFILE}\n`, 0o755);
  box.env.PATH += `:${join(cargo, "..")}`;
}

/** The files of `scripts/package` whose names end so. */
export async function packaged(ending: string): Promise<string[]> {
  const dist = join(SOURCE, "dist");
  if (!existsSync(dist)) await run(["scripts/package", PROFILE === "release" ? "--release" : `--profile=${PROFILE}`]);
  return readdirSync(dist)
    .filter((name) => name.endsWith(ending))
    .map((name) => join(dist, name));
}

/** Points npm in the box at a registry that holds our packages and no others. */
export async function serveRegistry(t: TestContext, box: Box): Promise<void> {
  const routes = new Map<string, string | Buffer>();
  const server = createServer((request, response) => {
    const body = routes.get(request.url ?? "");
    response.writeHead(body ? 200 : 404).end(body ?? "{}");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  for (const file of await packaged(".tgz")) {
    const manifest = JSON.parse(await run(["tar", "-xzOf", file, "package/package.json"]));
    const { name, version } = manifest;
    const [path, bytes] = [`/${name}/-/${name}-${version}.tgz`, readFileSync(file)];
    const dist = { tarball: url + path, integrity: `sha512-${createHash("sha512").update(bytes).digest("base64")}` };
    const versions = { [version]: { ...manifest, dist } };
    routes.set(path, bytes).set(`/${name}`, JSON.stringify({ name, "dist-tags": { latest: version }, versions }));
  }
  box.write("~/.npmrc", `registry=${url}\naudit=false\nupdate-notifier=false\n`);
}
