// A loader that decodes PNG files with sharp, beside Python's DataLoader with Pillow and as many workers.

import { readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import sharp from "sharp";
import { data, manualSeed, randint, tensor } from "torch-distributor/torch";
import { startPeer } from "./support/python.js";
import { scratchFolder } from "./support/scratch.js";
import { median } from "./support/statistics.js";

const [batchSize, numWorkers, rounds] = [32, 2, 5];
const cases = [
  { side: 224, count: 512 },
  { side: 32, count: 2048 },
];
const distinctFiles = 64;

/** Smooth patches with a little noise, which compress about as a photograph does. */
async function writeImages(folder: string, side: number): Promise<string[]> {
  const files = Array.from({ length: distinctFiles }, (_, index) => join(folder, `${index}.png`));
  const raw = (width: number) => ({ raw: { width, height: width, channels: 3 as const } });
  for (const file of files) {
    const patches = randint(240, [8, 8, 3], { dtype: "uint8" }).toTypedArray<Uint8Array>();
    const smooth = tensor(await sharp(patches, raw(8)).resize(side, side).raw().toBuffer());
    const pixels = smooth.add(randint(8, smooth.shape, { dtype: "uint8" })).toTypedArray<Uint8Array>();
    await sharp(pixels, raw(side)).png({ adaptiveFiltering: true }).toFile(file);
  }
  return files;
}

/** Given a path, sharp opens the file once for each format that it might be. */
const decode = (file: string) => sharp(readFileSync(file)).raw().toBuffer();

/** The seconds that sharp takes with no loader and no tensors, which no loader can beat. */
async function decodeAlone(files: string[], count: number): Promise<number> {
  const start = performance.now();
  const lane = async (first: number) => {
    for (let index = first; index < count; index += batchSize) await decode(files[index % files.length]!);
  };
  await Promise.all(Array.from({ length: batchSize }, (_, first) => lane(first)));
  return (performance.now() - start) / 1000;
}

async function compare(side: number, count: number): Promise<object> {
  using folder = scratchFolder();
  const files = await writeImages(folder.path, side);
  const images = {
    length: count,
    async at(index: number) {
      return tensor(await decode(files[index % files.length]!), { shape: [side, side, 3] });
    },
  };
  const loader = new data.DataLoader(images, { batchSize, numWorkers, persistentWorkers: true });
  const args = [folder.path, count, batchSize, numWorkers].map(String);
  using peer = startPeer(new URL("loader_peer.py", import.meta.url), ...args);

  const [ours, theirs, alone]: [number[], number[], number[]] = [[], [], []];
  for (let round = 0; round <= rounds; round++) {
    const [seconds, expected] = (await peer.ask("epoch")).split(" ").map(Number);
    theirs.push(seconds!);
    alone.push(await decodeAlone(files, count));
    const start = performance.now();
    let sum = 0;
    for await (const batch of loader) sum += batch.select(1, -1).sum().item();
    ours.push((performance.now() - start) / 1000);
    if (sum !== expected)
      throw new Error(`The last rows of our images add up to ${sum}, and Python's to ${expected}.`);
  }
  const rate = (times: number[]) => Math.round(count / median(times.slice(1))); // round 0 starts the workers
  return {
    Node: rate(ours),
    Python: rate(theirs),
    "Node / Python": +(rate(ours) / rate(theirs)).toFixed(2),
    "sharp alone": rate(alone),
    "first epoch, s": `${ours[0]!.toFixed(2)} / ${theirs[0]!.toFixed(2)}`,
  };
}

export default async function benchLoader(): Promise<void> {
  const { PYTHONPATH, TORCH_DISTRIBUTOR_TEST_MODEL_LIBRARIES_PATH: withPillow } = process.env;
  process.env.PYTHONPATH = [withPillow, PYTHONPATH].filter(Boolean).join(delimiter);
  sharp.cache(false); // or it could skip decoding a file that it has just seen
  manualSeed(0);
  console.log(
    `PNG files a second, ${numWorkers} workers, batches of ${batchSize}: median of ${rounds} epochs, in turns`,
  );
  const table: Record<string, object> = {};
  for (const { side, count } of cases) table[`${side} × ${side}`] = await compare(side, count);
  console.table(table);
}
