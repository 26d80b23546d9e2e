/** Reads the main thread's stack from the status thread. V8 breaks into running JavaScript for its inspector. */
import { Session } from "node:inspector";
import { fileURLToPath } from "node:url";
import { parentPort } from "node:worker_threads";
import { SEND_STACK, type StatusMessage } from "./status.js";

/** Native code cannot be broken into. An operator soon returns, but a collective that is stuck does not. */
const WAIT_MS = { usually: 1000, inCollective: 100 };

/** The answer comes as a message, since a session that is open when the rank exits has Node wait for "the debugger". */
function askMainThread(): void {
  const session = new Session();
  session.connectToMainThread();
  session.post("Runtime.evaluate", { expression: `process[Symbol.for("${SEND_STACK}")]()`, silent: true });
  session.disconnect();
}

/** Empty while no JavaScript runs, and undefined while the main thread is in native code. */
export async function mainThreadStack(isInCollective: boolean): Promise<string[] | undefined> {
  const text = await new Promise<string | undefined>((resolve) => {
    const finish = (stack?: string) => {
      clearTimeout(timer);
      parentPort!.off("message", onMessage);
      resolve(stack);
    };
    const onMessage = (message: StatusMessage) => message.type === "stack" && finish(message.text);
    const timer = setTimeout(finish, isInCollective ? WAIT_MS.inCollective : WAIT_MS.usually);
    parentPort!.on("message", onMessage);
    askMainThread();
  });
  const frames = text?.split("\n").flatMap((line) => /^ +at (.*)/.exec(line)?.[1] ?? []);
  // The first two are the function that sent the stack, and the expression that called it.
  return frames
    ?.slice(2)
    .filter((frame) => !/(^|[ (])node:/.test(frame))
    .map((frame) => frame.replace(/file:\/\/\/\S+?(?=:\d+:\d+\)?$)/, (url) => fileURLToPath(url)));
}
