/** What to do where Node itself does not fail cleanly when a process has run out of file descriptors. */
import type { ChildProcess } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import type { Socket } from "node:net";
import { devNull } from "node:os";

function tooManyFiles(consequence: string): Error {
  const message = `${consequence}, as too many files are open (EMFILE). Close some, or raise the limit with ulimit -n.`;
  return Object.assign(new Error(message), { code: "EMFILE" });
}

/**
 * For before a dependency is loaded on demand. Node takes a package.json that it cannot open for one that is
 * missing, and remembers that: it says "Cannot find module" for as long as the process lives.
 */
export function requireFreeDescriptor(): void {
  try {
    closeSync(openSync(devNull, "r"));
  } catch (error) {
    if (/^E[MN]FILE$/.test((error as NodeJS.ErrnoException).code!))
      throw tooManyFiles("The job could not start");
  }
}

/**
 * For a child that was just spawned with pipes. When descriptors have run out, Node returns one that has no streams,
 * and later emits an `error` on it that would end this process. This throws instead.
 */
export function requirePipes<Child extends ChildProcess>(child: Child): Child {
  if (child.stdio as unknown) return child;
  child.on("error", () => {});
  throw tooManyFiles(`${child.spawnfile} could not be started`);
}

/** Keeps neither a child nor our pipes to it from letting this process exit. */
export function unrefChild(child: ChildProcess): void {
  child.unref();
  for (const pipe of child.stdio) (pipe as Socket | null)?.unref();
}
