import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { ownRequire } from "./package.js";
import { requirePipes } from "./descriptors.js";

/** The first of these programs that is on the PATH. */
export function findProgram(...names: string[]): string | undefined {
  // Loaded here, since a local job looks for no program.
  const which = ownRequire("which") as typeof import("which");
  return names.map((name) => which.sync(name, { nothrow: true })).find((path) => path !== null);
}

/** Runs a program and passes on each line that it prints. If it fails, the error is its last line on stderr. */
export async function runCommand(
  program: string,
  args: string[],
  onLine: (line: string) => void,
  env = process.env,
): Promise<void> {
  const child = requirePipes(spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], env }));
  let lastError = "";
  createInterface(child.stdout).on("line", onLine);
  createInterface(child.stderr).on("line", (line) => {
    lastError = line.trim() || lastError;
    onLine(line);
  });
  const [code, signal] = await once(child, "close");
  if (code !== 0) throw new Error(lastError || `${program} ended with ${signal ?? `exit code ${code}`}`);
}

/** The word as a POSIX shell must get it, to take it as text. */
export const quoteForShell = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
