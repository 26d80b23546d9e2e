// Usage: with-engines.ts PURPOSE COMMAND [ARGS]. Provides the engines for that purpose, then runs the command.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { signalExitCode } from "#lib/support/system/signals.js";
import type { Engine, Purpose } from "./install/engine.js";

const [purpose, command, ...args] = process.argv.slice(2) as [Purpose, string, ...string[]];
const folder = new URL("engines/", import.meta.url);

for (const file of readdirSync(folder)) {
  const engine: Engine = (await import(new URL(file, folder).href)).default;
  if (!engine.neededFor.includes(purpose)) continue;
  try {
    Object.assign(process.env, await engine.provide());
  } catch (error) {
    console.error(`Could not install ${file.replace(/\.ts$/, "")}: ${(error as Error).message}`);
    // Outside CI, what does not need this engine is still worth running.
    if (process.env.CI === "true") process.exit(1);
  }
}

const child = spawn(command, args, { stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => child.kill(signal));
const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
process.exitCode = code ?? signalExitCode(signal);
