// One training step of an exported model and its peak memory, beside the same model in eager Python. Each has a
// process of its own, and the two take turns.

import { startPeer } from "./support/python.js";
import { scratchFolder } from "./support/scratch.js";
import { median } from "./support/statistics.js";

const rounds = 10;
const stepsPerRound = { "tiny-llama": 20, llama: 1, resnet: 1 };

interface Turn {
  stepMs: number;
  loss: number;
  /** Resident memory, before the model was made and at its peak. */
  startKiB: number;
  peakKiB: number;
}

async function measure(model: string, steps: number) {
  using scratch = scratchFolder();
  using python = startPeer(new URL("exported/peer.py", import.meta.url), model, scratch.path);
  await python.ask("export");
  using node = startPeer(new URL("exported/steps.ts", import.meta.url), scratch.path);
  const [ours, theirs]: [Turn[], Turn[]] = [[], []];
  for (let round = 0; round < rounds; round++) {
    ours.push(JSON.parse(await node.ask(String(steps))) as Turn);
    theirs.push(JSON.parse(await python.ask(String(steps))) as Turn);
  }
  const [a, b] = [ours.at(-1)!, theirs.at(-1)!];
  if (!(Math.abs(a.loss - b.loss) < 0.01))
    throw new Error(`The two ${model}s did not do the same work: their losses are ${a.loss} and ${b.loss}.`);

  // The first round warms both up.
  const [ourMs, theirMs] = [ours, theirs].map((turns) => median(turns.slice(1).map(({ stepMs }) => stepMs)));
  const mib = (kib: number) => Math.round(kib / 1024);
  return {
    "Node, ms": +ourMs!.toFixed(2),
    "Python, ms": +theirMs!.toFixed(2),
    "Node / Python": +median(ours.slice(1).map(({ stepMs }, i) => stepMs / theirs[i + 1]!.stepMs)).toFixed(2),
    "peak MiB": `${mib(a.peakKiB)} / ${mib(b.peakKiB)} = ${(a.peakKiB / b.peakKiB).toFixed(2)}`,
    "MiB above the start": `${mib(a.peakKiB - a.startKiB)} / ${mib(b.peakKiB - b.startKiB)}`,
  };
}

export default async function benchExported(): Promise<void> {
  process.env.PYTHONPATH = process.env.TORCH_DISTRIBUTOR_TEST_TRANSFORMERS_PATH;
  console.log(
    `A step of an exported model and of eager Python, 1 thread: medians of ${rounds - 1} rounds, in turns`,
  );
  const rows: Record<string, object> = {};
  for (const [model, steps] of Object.entries(stepsPerRound)) rows[model] = await measure(model, steps);
  console.table(rows);
}
