/** Where things are on one of a job's hosts. */
import { realpathSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { HostInfo } from "../../protocol/messages.js";

export const PAYLOAD_NAME = "payload";

/** The folder in a workspace for the files of a framework wrapper. */
export const FRAMEWORK_FOLDER = "framework";

export const payloadFile = (host: HostInfo): string => join(host.workspace, PAYLOAD_NAME);

export const resultFile = (host: HostInfo, attempt: number, rank: number): string =>
  join(host.workspace, `result-${attempt}-${rank}`);

/** One of the driver's files or folders. The ranks' own folder is mirrored too, so a relative path holds. */
export function pathOn({ mirror }: HostInfo, path: string): string {
  return mirror && isAbsolute(path) ? join(mirror, realpathSync(path)) : path;
}
