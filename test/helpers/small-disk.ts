import { spawnSync } from "node:child_process";

/** Whether this user may mount a file system in a namespace of its own. */
export const canMakeSmallDisk =
  spawnSync("unshare", ["-rm", "mount", "-t", "tmpfs", "none", "/tmp"]).status === 0;

/** The program and arguments that run `command` with a real, empty disk of `kibibytes` at `folder`, seen by it alone. */
export function withSmallDisk(folder: string, kibibytes: number, command: string[]): [string, string[]] {
  const script = `mount -t tmpfs -o size=${kibibytes}k none "$0" && exec "$@"`;
  return ["unshare", ["-rm", "sh", "-c", script, folder, ...command]];
}
