import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { ownRequire } from "./package.js";
import { requirePipes } from "./descriptors.js";

function findOn(path: string | undefined, name: string): string | undefined {
  // Loaded here, since most local jobs look for no program.
  const which = ownRequire("which") as typeof import("which");
  return which.sync(name, { nothrow: true, path }) ?? undefined;
}

/** The first of these programs that is on the PATH. */
export function findProgram(...names: string[]): string | undefined {
  return names.map((name) => findOn(process.env.PATH, name)).find(Boolean);
}

/** Whether the program, run in `cwd` with `env`, begins with `#!`. False if it cannot be read. */
export function isScript(program: string, cwd: string, env: NodeJS.ProcessEnv): boolean {
  const start = Buffer.alloc(2);
  try {
    const file = openSync(
      program.includes("/") ? resolve(cwd, program) : (findOn(env.PATH, program) ?? ""),
      "r",
    );
    readSync(file, start);
    closeSync(file);
  } catch {
    return false;
  }
  return start.toString() === "#!";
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
