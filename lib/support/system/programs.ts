import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";

/** The first of these programs that is on the PATH. */
export function findProgram(...names: string[]): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return names
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find((path) => existsSync(path));
}

/** Runs a program and passes on each line that it prints. If it fails, the error is its last complaint. */
export async function runCommand(
  program: string,
  args: string[],
  onLine: (line: string) => void,
): Promise<void> {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
  let complaint = "";
  createInterface(child.stdout).on("line", onLine);
  createInterface(child.stderr).on("line", (line) => {
    complaint = line.trim() || complaint;
    onLine(line);
  });
  const [code, signal] = await once(child, "close");
  if (code !== 0) throw new Error(complaint || `${program} ended with ${signal ?? `exit code ${code}`}`);
}
