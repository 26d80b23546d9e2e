// `node jobs.js NAME ARGS…` runs one of these in a driver, and prints its value as JSON.
import * as fs from "node:fs";
import { join } from "node:path";
import { getCheckpoint, getContext, report, TorchDistributor } from "torch-distributor";
import { gridSearch, ResultGrid, Tuner } from "torch-distributor/tune";

const namesIn = (folder) => fs.readdirSync(folder, { recursive: true, encoding: "utf8" }).sort();

/** A file of `bytes` that repeat the step, and a small one, from each rank. Throws unless the latest has one step in all. */
async function saveSteps(count, bytes) {
  const { rank, worldSize } = getContext();
  const latest = getCheckpoint();
  const names = latest && namesIn(latest);
  let first = 0;
  if (latest) {
    const step = Number(fs.readFileSync(join(latest, "step")));
    for (let each = 0; each < worldSize; each++)
      if (!fs.readFileSync(join(latest, `shards/${each} ü+%.bin`)).equals(Buffer.alloc(bytes, step)))
        throw new Error(`The shard of rank ${each} is not that of step ${step}.`);
    first = step + 1;
  }
  const folder = fs.mkdtempSync("work-");
  for (const name of ["shards", "empty"]) fs.mkdirSync(join(folder, name));
  for (let step = first; step < first + count; step++) {
    fs.writeFileSync(join(folder, "step"), String(step));
    fs.writeFileSync(join(folder, `shards/${rank} ü+%.bin`), Buffer.alloc(bytes, step));
    console.log("saving");
    await report({ step }, { checkpoint: folder, sharded: true });
  }
  return { first, names };
}

async function trial({ loss }) {
  const folder = fs.mkdtempSync("work-");
  const latest = getCheckpoint();
  for (let step = latest ? Number(fs.readFileSync(join(latest, "step"))) + 1 : 0; step < 3; step++) {
    fs.writeFileSync(join(folder, "step"), String(step));
    await report({ loss: loss + Math.abs(step - 1), step }, { checkpoint: folder });
    if (loss === 2 && !latest) throw new Error("flaky");
  }
}

const summary = (grid) =>
  Array.from(grid, ({ status, history, checkpoint }) => [
    status,
    history.map(({ step }) => step).join(),
    checkpoint,
  ]);

const jobs = {
  steps: (options, count, bytes) =>
    new TorchDistributor({ numProcesses: 2, ...options }).run(saveSteps, count, bytes),

  async manyFiles(options) {
    fs.mkdirSync("many");
    for (let index = 0; index < 1100; index++) fs.writeFileSync(`many/${index}`, "");
    return new TorchDistributor(options).run(async () => {
      await report({}, { checkpoint: "many" });
      const { length } = namesIn(getCheckpoint());
      await report({}, { checkpoint: fs.mkdtempSync("none-") });
      return length;
    });
  },

  clash: (options) =>
    new TorchDistributor({ numProcesses: 2, ...options }).run(async () => {
      const folder = fs.mkdtempSync("work-");
      fs.writeFileSync(join(folder, "weights"), String(getContext().rank));
      const message = await report({}, { checkpoint: folder, sharded: true }).catch((error) => error.message);
      return [message, namesIn(getCheckpoint())];
    }),

  async sweep(storagePath) {
    const url = `${storagePath}/sweep`;
    const before = Tuner.canRestore(url);
    const checkpointConfig = { numToKeep: 1, checkpointScoreAttribute: "loss", checkpointScoreOrder: "min" };
    const paramSpace = { loss: gridSearch([1, 2]) };
    const options = {
      name: "sweep",
      storagePath,
      paramSpace,
      metric: "loss",
      mode: "min",
      checkpointConfig,
      verbose: false,
    };
    const first = summary(await new Tuner(trial, options).fit());
    const after = Tuner.canRestore(url);
    await Tuner.restore(url, trial, { resumeErrored: true, verbose: false }).fit();
    const loaded = await ResultGrid.load(url);
    return {
      canRestore: [before, after],
      first,
      loaded: summary(loaded),
      best: loaded.getBestResult().getBestCheckpoint(),
    };
  },

  async objects(Prefix) {
    const { paginateListObjectsV2, S3 } = await import("@aws-sdk/client-s3");
    const keys = [];
    for await (const page of paginateListObjectsV2(
      { client: new S3({ region: "us-east-1" }) },
      { Bucket: "runs", Prefix },
    ))
      keys.push(...(page.Contents ?? []).map(({ Key }) => Key.slice(Prefix.length)));
    return keys.sort();
  },

  async makeBucket() {
    const { S3 } = await import("@aws-sdk/client-s3");
    const s3 = new S3({ region: "us-east-1", maxAttempts: 20 });
    await s3.createBucket({ Bucket: "runs" });
    await s3.putObject({ Bucket: "runs", Key: "ready", Body: "yes" });
  },
};

const [name, ...args] = process.argv.slice(2);
const value = await jobs[name](...args.map((text) => JSON.parse(text))).catch(({ message }) => ({
  error: message,
}));
console.log(JSON.stringify(value ?? null));
