// Usage: sweep.js FOLDER TRIALS new|reuse. Writes the time of fit() to FOLDER/times.json.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { report } from "torch-distributor";
import { gridSearch, Tuner } from "torch-distributor/tune";

const [storagePath = "", trials, processes] = process.argv.slice(2);
const start = performance.now();
const grid = await new Tuner(({ x }) => report({ score: x }), {
  paramSpace: { x: gridSearch([...Array(Number(trials)).keys()]) },
  maxConcurrentTrials: 2,
  distributor: { reuseRanks: processes === "reuse" },
  storagePath,
  verbose: false,
}).fit();
assert.equal(grid.numTerminated, Number(trials));
writeFileSync(join(storagePath, "times.json"), JSON.stringify({ fitMs: performance.now() - start }));
