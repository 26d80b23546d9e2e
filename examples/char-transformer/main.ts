// Trains a small character-level transformer on 2 ranks. Kill a rank, and the job carries on from its last
// checkpoint. Kill everything, and the same command does. With --sharded, it may do so on other --ranks.
//
//   npx tsx examples/char-transformer/main.ts book.txt --steps 2000 --storage runs/book

import { parseArgs } from "node:util";
import { TorchDistributor } from "torch-distributor";
import { context } from "./model.js";
import { readCorpus } from "./text.js";
import { trainSharded } from "./train-sharded.js";
import { train } from "./train.js";

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: {
    steps: { type: "string", default: "1000" },
    "save-every": { type: "string", default: "100" },
    storage: { type: "string" },
    ranks: { type: "string", default: "2" },
    sharded: { type: "boolean" },
  },
});
const [path] = positionals;
const [steps, saveEvery] = [Number(values.steps), Number(values["save-every"])];
if (path === undefined || ![steps, saveEvery].every((count) => Number.isInteger(count) && count > 0)) {
  console.error(
    "Usage: main.ts TEXT_FILE [--steps COUNT] [--save-every COUNT] [--storage FOLDER] [--ranks COUNT] [--sharded]",
  );
  process.exit(2);
}

const corpus = readCorpus(path);
if (corpus.tokens.length <= context) throw new Error(`${path} needs more than ${context} characters.`);

const distributor = new TorchDistributor({
  numProcesses: Number(values.ranks),
  maxRestarts: 3,
  storagePath: values.storage,
});
distributor.on("report", ({ rank, metrics }) => {
  if (rank === 0) console.log(`step ${Number(metrics.step)}: loss ${Number(metrics.loss).toFixed(4)}`);
});
console.log(await distributor.run(values.sharded ? trainSharded : train, corpus, steps, saveEvery));
