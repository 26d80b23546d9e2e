import type { ChildProcess } from "node:child_process";

/**
 * For a child that was just spawned with pipes. When descriptors have run out, Node returns one that has no streams,
 * and later emits an `error` on it that would end this process. This throws instead.
 */
export function requirePipes<Child extends ChildProcess>(child: Child): Child {
  if (child.stdio as unknown) return child;
  child.on("error", () => {});
  const message =
    `${child.spawnfile} could not be started, as too many files are open (EMFILE). ` +
    "Close some, or raise the limit with ulimit -n.";
  throw Object.assign(new Error(message), { code: "EMFILE" });
}
