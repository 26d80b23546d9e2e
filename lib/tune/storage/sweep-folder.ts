import { mkdirSync } from "node:fs";
import { openStorage } from "../../jobs/checkpoints/storage.js";
import { lockFolder } from "../../support/records/lock.js";
import { isS3Url, joinLocation } from "../../support/validation/path.js";

/** Where a sweep is kept. Its checkpoints are at `location`, and its other files are read and written at `path`. */
export interface SweepFolder extends AsyncDisposable {
  /** A path or an S3 URL, as the user knows it. */
  readonly location: string;
  /** The same folder, or for S3 a temporary copy. */
  readonly path: string;
  /** Resolves once all that was written at `path` is also at `location`. */
  save(): Promise<void>;
}

/** To write, it is made if need be, and locked until the result is disposed of. */
export async function openSweepFolder(location: string, access: "read" | "write"): Promise<SweepFolder> {
  if (isS3Url(location)) return (await import("./s3-mirror.js")).S3Mirror.open(location, access);
  if (access === "write") mkdirSync(location, { recursive: true });
  const lock = access === "write" ? lockFolder(location, "sweep") : undefined;
  return {
    location,
    path: location,
    save: async () => {},
    [Symbol.asyncDispose]: async () => lock?.[Symbol.dispose](),
  };
}

/** The paths or URLs of a trial's checkpoints, the oldest first. */
export async function checkpointsAt(location: string): Promise<string[]> {
  return (await (await openStorage(location)).checkpoints()).map((name) => joinLocation(location, name));
}
