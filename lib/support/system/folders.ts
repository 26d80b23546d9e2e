import { chmod, lstat, readdir, rm } from "node:fs/promises";
import { warn } from "../validation/warnings.js";

const SEPARATOR = Buffer.from("/");

/** Paths are bytes, since a name need not be UTF-8. Links are not followed. */
async function makeFoldersWritable(path: Buffer): Promise<void> {
  if (!(await lstat(path)).isDirectory()) return;
  await chmod(path, 0o700);
  for (const name of await readdir(path, "buffer")) {
    // Another user's folder cannot be changed. The others still can, and the next removal names this one.
    await makeFoldersWritable(Buffer.concat([path, SEPARATOR, name])).catch(() => {});
  }
}

/** Also removes read-only folders, such as Go's module cache and unpacked archives have. */
export async function removeFolder(folder: string): Promise<void> {
  const remove = () => rm(folder, { recursive: true, force: true, maxRetries: 3 });
  try {
    await remove();
  } catch {
    await makeFoldersWritable(Buffer.from(folder)).catch(() => {});
    await remove();
  }
}

/** For the end of a job: a folder that has to stay must not take the place of the job's own result or error. */
export function removeFolderOrWarn(folder: string): Promise<void> {
  return removeFolder(folder).catch(({ message }: Error) =>
    warn(`The temporary folder ${folder} could not be removed: ${message}`),
  );
}
