// Electron packs an app into an archive, app.asar, and only its own JavaScript can read files in there. What other
// programs must open is kept beside it, in app.asar.unpacked.
import { existsSync } from "node:fs";

const ARCHIVE = /\.asar(?=\/|$)/;

/** The copy of `path` that lies beside its archive, if there is one. Otherwise `path` itself. */
export function unpacked(path: string): string {
  const copy = path.replace(ARCHIVE, ".asar.unpacked");
  return copy !== path && existsSync(copy) ? copy : path;
}

/** As `unpacked`, for a file that another process is to run. */
export function requireUnpacked(path: string): string {
  const found = unpacked(path);
  if (!process.versions.electron || !ARCHIVE.test(found)) return found;
  throw new Error(
    `${path} is packed in an asar archive, where a job's processes cannot use it. Have your packager unpack ` +
      "node_modules and the job's own files (asarUnpack in electron-builder, asar.unpack in Electron Forge).",
  );
}
