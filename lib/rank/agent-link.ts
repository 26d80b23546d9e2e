import { readSync, writeFileSync } from "node:fs";
import { connect, type Socket } from "node:net";
import type { ErrorRecord } from "../protocol/error-file.js";
import { type RankReply, type RankRequest, Variable } from "../protocol/rank.js";
import { makeBlocking } from "./blocking.js";

let socket: Socket | undefined;

export function hasAgent(): boolean {
  return Boolean(process.env[Variable.socket]);
}

function readLine(fd: number): string {
  let line = Buffer.alloc(0);
  while (line.at(-1) !== 0x0a) {
    const chunk = Buffer.allocUnsafe(1024);
    const length = readSync(fd, chunk);
    if (length === 0) throw new Error("The connection closed.");
    line = Buffer.concat([line, chunk.subarray(0, length)]);
  }
  return line.toString();
}

/** Asks the agent and waits for its answer, without the event loop. */
export function askAgent(request: RankRequest): RankReply {
  let reply: RankReply;
  try {
    // A Unix socket is connected by the time that `connect` returns.
    socket ??= connect(process.env[Variable.socket]!)
      .on("error", () => {})
      .pause()
      .unref();
    const fd = makeBlocking(socket)!;
    writeFileSync(fd, `${JSON.stringify(request)}\n`);
    reply = JSON.parse(readLine(fd)) as RankReply;
  } catch (cause) {
    throw new Error("This rank cannot reach the agent that started it. The job has probably ended.", {
      cause,
    });
  }
  if (reply.error !== undefined) throw new Error(reply.error);
  return reply;
}

/** For an error that could not be written to the rank's error file. */
export function announceError(file: string, error: ErrorRecord): void {
  if (hasAgent()) askAgent({ type: "error", file, error });
}

/** Tells the agent that only the exit is left, so that a thread stuck in native code cannot hang the job. */
export function announceExit(exitCode: number): void {
  // Node writes a profile as it exits, which for a long run takes more time than the agent would give.
  if (process.execArgv.some((flag) => /^--(cpu|heap)-prof$/.test(flag))) return;
  try {
    if (hasAgent()) askAgent({ type: "exiting", pid: process.pid, exitCode });
  } catch {
    // With the agent gone there is nobody to keep waiting.
  }
}
