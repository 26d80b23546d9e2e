import { spawnSync } from "node:child_process";
import { constants, openSync, rmSync } from "node:fs";
import { join } from "node:path";

export interface Pipe {
  readFd: number;
  writeFd: number;
}

/**
 * Real pipes for the ranks' output, or none where `mkfifo` is missing. What Node gives a child as a "pipe" is a
 * socket, and on a socket a script's `open("/dev/stdout")` or `echo > /dev/stderr` fails.
 */
export function createPipes(folder: string, count: number): Pipe[] {
  const paths = Array.from({ length: count }, (_, index) => join(folder, `pipe-${index}`));
  try {
    if (spawnSync("mkfifo", paths, { stdio: "ignore" }).status !== 0) return [];
    return paths.map((path) => ({
      readFd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
      writeFd: openSync(path, constants.O_WRONLY),
    }));
  } finally {
    for (const path of paths) rmSync(path, { force: true });
  }
}
