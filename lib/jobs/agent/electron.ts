/**
 * An Electron app's executable runs as Node under ELECTRON_RUN_AS_NODE, unless its runAsNode fuse was switched off when
 * it was packaged. It then starts another copy of the app in place of our agent, and nothing says so.
 */
import type { ChildProcess } from "node:child_process";
import { sendSignal } from "./process-family.js";

export const ELECTRON_ENTRY = "dist/jobs/agent/electron-entry.js";
export const GREETING = "torch-distributor runs as Node\n";
const GREETING_TIMEOUT_MS = 5000;

export const FUSE_PROBLEM =
  "this app's executable did not run as Node, so its runAsNode fuse is probably off, as Electron Forge's templates " +
  "set it. Set FuseV1Options.RunAsNode to true when you package the app, or ship a Node with it and name that in " +
  "the option nodePath";

/** A copy that starts a job as it starts up would start the next copy, and so on without end. */
export function refuseInCopyOfApp(): void {
  if (process.argv.some((argument) => argument.endsWith(ELECTRON_ENTRY)))
    throw new Error(`The job could not start: ${FUSE_PROBLEM}.`);
}

/**
 * Resolves to whether the agent greeted on its stdout. A copy of the app does not, and is killed with its process group.
 * It may also quit by itself, as an app with a single-instance lock does.
 */
export async function awaitGreeting(child: ChildProcess): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const hasGreeted = await new Promise<boolean>((resolve) => {
    child.stdout!.on("data", (chunk: Buffer) => chunk.includes(GREETING) && resolve(true));
    child.stdout!.on("close", () => resolve(false));
    // After the poll phase, since the greeting may have come while this process was busy.
    timer = setTimeout(() => setImmediate(resolve, false), GREETING_TIMEOUT_MS);
  });
  clearTimeout(timer);
  if (!hasGreeted) sendSignal(-child.pid!, "SIGKILL");
  return hasGreeted;
}
