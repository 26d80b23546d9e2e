/** Reads the main thread's stack from another thread. V8 breaks into running JavaScript for its inspector. */
import { Session } from "node:inspector/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/** Native code cannot be broken into. An operator soon returns, but a collective that is stuck does not. */
const WAIT_MS = { usually: 1000, inCollective: 100 };

/** An error's stack has been through the source maps, so it has the lines of the user's TypeScript. */
const READ_STACK = `(() => {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 60;
  try { return String(new Error().stack); } finally { Error.stackTraceLimit = limit; }
})()`;

/** One that is still waiting for native code to return. A second would only queue up behind it. */
let pending: Promise<string> | undefined;

async function evaluate(): Promise<string> {
  const session = new Session();
  session.connectToMainThread();
  try {
    const { result } = await session.post("Runtime.evaluate", { expression: READ_STACK, silent: true });
    return String(result.value);
  } finally {
    session.disconnect();
    pending = undefined;
  }
}

/** Empty while no JavaScript runs, and undefined while the main thread is in native code. */
export async function mainThreadStack(isInCollective: boolean): Promise<string[] | undefined> {
  pending ??= evaluate();
  const waitMs = isInCollective ? WAIT_MS.inCollective : WAIT_MS.usually;
  const text = await Promise.race([pending, sleep(waitMs)]).catch(() => undefined);
  const frames = text?.split("\n").flatMap((line) => /^ +at (.*)/.exec(line)?.[1] ?? []);
  // The first two are those of READ_STACK.
  return frames
    ?.slice(2)
    .filter((frame) => !/(^|[ (])node:/.test(frame))
    .map((frame) => frame.replace(/file:\/\/\/\S+?(?=:\d+:\d+\)?$)/, (url) => fileURLToPath(url)));
}
