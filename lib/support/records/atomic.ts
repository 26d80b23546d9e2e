/** Writing a file under another name and then renaming it, so that a reader finds all of the old one or all of the new. */
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ownRequire } from "../system/package.js";

/** Names the file, which Node's errors for a descriptor do not, and keeps the `code`, such as ENOSPC. */
export function writeError(path: string, cause: unknown): NodeJS.ErrnoException {
  const { message, code } = cause as NodeJS.ErrnoException;
  return Object.assign(new Error(`Could not write ${path}: ${message}`, { cause }), { code });
}

// Loaded at the first write, since every rank imports this module and few of them write.
const writeFileAtomic = () => ownRequire("write-file-atomic") as typeof import("write-file-atomic");

/**
 * For text that is already in memory. Calls for one path take effect in their order.
 *
 * We fill the draft ourselves: write-file-atomic makes a single write(2) and ignores its count, so on a nearly full
 * disk it would put a truncated file in place and report success.
 */
export async function writeSmallFile(path: string, text: string): Promise<void> {
  await writeFileAtomic()(path, "", { tmpfileCreated: (draft) => fs.writeFileSync(draft, text) }).catch(
    (cause) => Promise.reject(writeError(path, cause)),
  );
}

export function writeSmallFileSync(path: string, text: string): void {
  try {
    writeFileAtomic().sync(path, "", { tmpfileCreated: (draft) => fs.writeFileSync(draft, text) });
  } catch (cause) {
    throw writeError(path, cause);
  }
}

/** Where a write to `path` would land, even through a link whose target does not exist yet. */
function followLinks(path: string): string {
  while (fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink())
    path = resolve(fs.realpathSync.native(dirname(path)), fs.readlinkSync(path));
  return path;
}

function withDescriptor(descriptor: number, use: (descriptor: number) => void): void {
  try {
    use(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Only root may give a file away, and FAT and some network mounts have no owners or modes at all. */
function copyPermissions({ uid, gid, mode }: fs.Stats, descriptor: number): void {
  for (const copy of [() => fs.fchownSync(descriptor, uid, gid), () => fs.fchmodSync(descriptor, mode)]) {
    try {
      copy();
    } catch (error) {
      if (!/^E(PERM|INVAL|NOSYS|NOTSUP)$/.test((error as NodeJS.ErrnoException).code!)) throw error;
    }
  }
}

/**
 * For a file that is large, or made piece by piece. `write` fills the open file, as with
 * `writeFileSync(descriptor, chunk)`. When this returns, the file is on the disk with the mode of the one that it
 * replaced; when it throws, the old file is untouched and nothing else is left. A link at `path` is followed.
 */
export function writeLargeFileSync(path: string, write: (descriptor: number) => void): void {
  let draft: string | undefined;
  try {
    // This also refuses a loop of links.
    const old = fs.statSync(path, { throwIfNoEntry: false });
    // A rename would destroy a pipe or a device, such as /dev/null.
    if (old && !old.isFile()) return withDescriptor(fs.openSync(path, "w"), write);
    const target = followLinks(path);
    const name = join(fs.realpathSync.native(dirname(target)), `.${crypto.randomUUID()}.tmp`);
    withDescriptor(fs.openSync(name, "wx", old?.mode), (descriptor) => {
      draft = name;
      write(descriptor);
      if (old) copyPermissions(old, descriptor);
      fs.fsyncSync(descriptor);
    });
    fs.renameSync(name, target);
  } catch (cause) {
    if (draft) fs.rmSync(draft, { force: true });
    throw writeError(path, cause);
  }
}

const COPY_CHUNK_BYTES = 2 ** 20;

/** Replaces `target` with a copy of `source`, as `writeLargeFileSync` does. */
export function copyLargeFileSync(source: string, target: string): void {
  const chunk = Buffer.allocUnsafe(COPY_CHUNK_BYTES);
  withDescriptor(fs.openSync(source, "r"), (from) =>
    writeLargeFileSync(target, (to) => {
      for (let length; (length = fs.readSync(from, chunk)) > 0;)
        fs.writeFileSync(to, chunk.subarray(0, length));
    }),
  );
}
