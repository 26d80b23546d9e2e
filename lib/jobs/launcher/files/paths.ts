/** Where things are on one of a job's hosts. */
import { realpathSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { HostInfo } from "../../../protocol/messages.js";

export const PAYLOAD_NAME = "payload";

/** The folder in a workspace for the files of a framework wrapper. */
export const FRAMEWORK_FOLDER = "framework";

/** In a linked host's workspace: the copy of the project, each file under its whole path, and the log files. */
export const MIRROR_FOLDER = "files";
export const LOGS_FOLDER = "logs";

export const payloadFile = (host: HostInfo): string => join(host.workspace, PAYLOAD_NAME);

export const resultFile = (host: HostInfo, attempt: number, rank: number): string =>
  join(host.workspace, `result-${attempt}-${rank}`);

/** Where a path of the driver's is on a host. A relative one is unchanged, as the working directory is copied too. */
export function pathOn({ mirror }: HostInfo, path: string): string {
  return mirror && isAbsolute(path) ? join(mirror, realpathSync(path)) : path;
}
