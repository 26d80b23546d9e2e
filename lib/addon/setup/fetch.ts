import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { buildName, inspectLibtorch, type Libtorch } from "../libtorch.js";
import type { Attempts } from "./attempts.js";
import { cachePath } from "./cache.js";
import { downloadFromIndex, downloadWithPip } from "./download.js";
import { exclusively } from "./lock.js";
import { supportedVersions, type Pin } from "./pins.js";
import { announce } from "./progress.js";
import { proxyAdvice } from "./proxy.js";
import { unpackWheel } from "./unpack.js";
import { makeWholeFolder } from "./whole-folder.js";

/** Brings a pinned libtorch into the cache, where it appears whole or not at all. */
export async function fetchLibtorch(pin: Pin, attempts: Attempts): Promise<Libtorch> {
  const target = cachePath("libtorch", buildName(pin));
  await exclusively(target, async () => {
    if (isComplete(target)) return;
    announce(`Fetching libtorch ${buildName(pin)} into ${dirname(target)}`);
    // Wheels stay here until the end, so that a second try does not download them again.
    const downloads = `${target}.downloads`;
    await mkdir(downloads, { recursive: true });
    await makeWholeFolder(target, async (tree, scratch) => {
      const wheels = Object.keys(pin.wheels).map((name) => join(downloads, name));
      for (const wheel of wheels) await obtainWheel(wheel, pin, scratch, attempts);
      for (const wheel of wheels) await unpackWheel(wheel, tree);
    });
    await rm(downloads, { recursive: true, force: true });
  });
  return inspectLibtorch(join(target, "torch"));
}

function isComplete(target: string): boolean {
  try {
    return buildName(inspectLibtorch(join(target, "torch"))) === basename(target);
  } catch {
    return false;
  }
}

async function obtainWheel(wheel: string, pin: Pin, scratch: string, attempts: Attempts): Promise<void> {
  const name = basename(wheel);
  const expected = pin.wheels[name]!;
  if (existsSync(wheel) && (await attempts.try(wheel, () => checkHash(wheel, expected)))) return;

  announce(`Downloading ${name}`);
  const index = process.env.TORCH_DISTRIBUTOR_INDEX_URL || pin.index;
  const sources = {
    "pip, with its own settings": () => downloadWithPip(name, scratch),
    [withoutPassword(index)]: () => downloadFromIndex(index, name, scratch),
    // PyPI has no +cpu wheels, but pip may know of a proxy or a certificate that we do not.
    "pip, with that index": () => downloadWithPip(name, scratch, index),
  };
  for (const [source, download] of Object.entries(sources)) {
    const arrived = join(scratch, name);
    const isGood = await attempts.try(source, () => download().then(() => checkHash(arrived, expected)));
    if (isGood) return rename(arrived, wheel);
  }
  throw attempts.failure(
    [
      "To mend this, do one of these and run the command again:",
      "  - check the network, or name a mirror in TORCH_DISTRIBUTOR_INDEX_URL;",
      `  - ${proxyAdvice()};`,
      `  - get ${name} from ${pin.index} by other means, and put it in ${dirname(wheel)};`,
      `  - set LIBTORCH to a folder with the include/ and lib/ of libtorch ${supportedVersions.join(" or ")}.`,
    ].join("\n"),
  );
}

async function checkHash(path: string, expected: string): Promise<true> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(path, { highWaterMark: 1 << 20 }), hash);
  const actual = hash.digest("hex");
  if (actual !== expected) throw new Error(`the wheel's SHA-256 is ${actual}, not the pinned ${expected}`);
  return true;
}

function withoutPassword(url: string): string {
  return url.replace(/\/\/[^/]*@/, "//");
}
