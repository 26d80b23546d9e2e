import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** The path of a Unix socket has room for about 100 bytes. */
const MAX_TMPDIR_BYTES = 60;

/** A new private folder, whose path is short enough for a socket. */
export function makeSocketFolder(): string {
  const parent = Buffer.byteLength(tmpdir()) > MAX_TMPDIR_BYTES ? "/tmp" : tmpdir();
  return mkdtempSync(join(parent, "torch-distributor-"));
}
