import { createWriteStream, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import yauzl from "yauzl";
import { announce, meter } from "./progress.js";

// In the layout of site-packages, which the libraries' rpaths rely on. The arm64 wheel has torch.libs.
const wanted = /^(torch\/(lib|include)|torch\.libs|nvidia\/[^/]+\/(lib|include))\//;
export const unneededFile = /\/$|\.a$|\/libtorch_python\.so$/;

/** Unpacks a wheel's libraries and headers. yauzl refuses a name that would lead out of `folder`. */
export async function unpackWheel(wheel: string, folder: string): Promise<void> {
  announce(`Unpacking ${basename(wheel)}`);
  const zip = await yauzl.openPromise(wheel, { autoClose: false });
  try {
    const entries: yauzl.Entry[] = [];
    for await (const entry of zip.eachEntry()) {
      if (wanted.test(entry.fileName) && !unneededFile.test(entry.fileName)) entries.push(entry);
    }
    const advance = meter(
      "unpacked",
      entries.reduce((sum, entry) => sum + entry.uncompressedSize, 0),
    );
    for (const entry of entries) {
      const path = join(folder, entry.fileName);
      mkdirSync(dirname(path), { recursive: true });
      const contents = await zip.openReadStreamPromise(entry);
      const written = pipeline(contents, createWriteStream(path));
      contents.on("data", (chunk: Buffer) => advance(chunk.length));
      await written;
    }
  } finally {
    zip.close();
  }
}
