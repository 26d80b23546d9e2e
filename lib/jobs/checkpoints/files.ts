import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { copyFile, mkdir, open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";

export async function flushToDisk(path: string): Promise<void> {
  const file = await open(path, "r");
  await file.sync().finally(() => file.close());
}

export async function flushAllToDisk(folder: string): Promise<void> {
  for (const name of ["", ...(await readdir(folder, { recursive: true }))])
    await flushToDisk(join(folder, name));
}

/** Links are followed, so the copy does not depend on anything outside it. */
export async function copyContents(source: string, target: string, signal?: AbortSignal): Promise<void> {
  for (const name of await readdir(source)) {
    signal?.throwIfAborted();
    const [from, to] = [join(source, name), join(target, name)];
    const stats = await stat(from);
    if (stats.isDirectory()) await mkdir(to).then(() => copyContents(from, to, signal));
    else if (stats.isFile()) await copyFile(from, to);
    else throw new Error(`${from} is neither a file nor a folder`);
  }
}

export async function digestOf(file: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(file, { highWaterMark: 2 ** 20 }), hash);
  return hash.digest("hex");
}

export async function checkIsFolder(source: string): Promise<void> {
  if (!existsSync(source) || !(await stat(source)).isDirectory()) throw new Error("it must be a folder");
}
