import { spawnSync } from "node:child_process";
import { constants, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { OutputTargets, ProcessSpec, StreamName } from "../../protocol/messages.js";
import { createTerminals } from "./terminals.js";

/** The two ends of a pipe, or of a pseudo-terminal. */
export interface Pipe {
  readFd: number;
  writeFd: number;
  isTerminal?: boolean;
}

/** One pipe may serve both streams. */
export type RankPipes = Record<StreamName, Pipe | undefined>;

/**
 * Real pipes for the ranks' output, or none where `mkfifo` is missing. What Node gives a child as a "pipe" is a
 * socket, and on a socket a script's `open("/dev/stdout")` or `echo > /dev/stderr` fails.
 */
function createPipes(folder: string, count: number): Pipe[] {
  const paths = Array.from({ length: count }, (_, index) => join(folder, `pipe-${index}`));
  try {
    if (count === 0 || spawnSync("mkfifo", paths, { stdio: "ignore" }).status !== 0) return [];
    return paths.map((path) => ({
      readFd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
      writeFd: openSync(path, constants.O_WRONLY),
    }));
  } finally {
    for (const path of paths) rmSync(path, { force: true });
  }
}

/** What each process is to write to. One that should have a terminal gets a pipe if there is none. */
export function openOutputs(
  folder: string,
  specs: ProcessSpec[],
  onNoTerminal: (error: Error) => void,
): RankPipes[] {
  const streams = specs.flatMap(({ outputs: { stdout, stderr } }) =>
    stdout.withStderr ? [stderr] : [stderr, stdout],
  );
  const terminals = createTerminals(
    streams.flatMap(({ terminal }) => terminal ?? []),
    onNoTerminal,
  );
  const pipes = createPipes(folder, streams.length - terminals.length);
  const take = ({ terminal }: OutputTargets) => (terminal && terminals.shift()) ?? pipes.shift();
  return specs.map(({ outputs }) => {
    const stderr = take(outputs.stderr);
    return { stderr, stdout: outputs.stdout.withStderr ? stderr : take(outputs.stdout) };
  });
}
