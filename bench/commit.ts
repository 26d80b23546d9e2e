// Committing 1 GiB of shards from 2 ranks, beside `cp` and `sync`, and the peak memory of the agent and the driver.

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { getContext, report, TorchDistributor } from "torch-distributor";
import { scratchFolder } from "./support/scratch.js";
import { median } from "./support/statistics.js";

const [ROUNDS, RANKS, FILES, FILE_BYTES] = [5, 2, 4, 2 ** 27];

async function commitOnce(shards: string) {
  const start = performance.now();
  await report({}, { checkpoint: join(shards, String(getContext().rank)), sharded: true });
  const ms = performance.now() - start;
  return {
    ms,
    agentKib: Number(/VmHWM:\s*(\d+)/.exec(fs.readFileSync(`/proc/${process.ppid}/status`, "utf8"))![1]),
  };
}

export default async function benchCommit(): Promise<void> {
  using scratch = scratchFolder();
  const [shards, storagePath] = [join(scratch.path, "shards"), join(scratch.path, "kept")];
  const piece = randomBytes(2 ** 20);
  for (let index = 0; index < RANKS * FILES; index++) {
    const folder = join(shards, String(index % RANKS));
    fs.mkdirSync(folder, { recursive: true });
    for (let done = 0; done < FILE_BYTES; done += piece.length)
      fs.appendFileSync(join(folder, `shard-${index}`), piece);
  }
  const clear = () => execFileSync("sh", ["-c", 'rm -rf "$0" && sync', storagePath]);

  const [ours, theirs]: [number[], number[]] = [[], []];
  let agentKib = 0;
  for (let round = 0; round < ROUNDS; round++) {
    clear();
    const ranks = await new TorchDistributor({ numProcesses: RANKS, storagePath }).runAll(commitOnce, shards);
    ours.push(Math.max(...ranks.map(({ ms }) => ms)));
    agentKib = Math.max(agentKib, ranks[0]!.agentKib);
    clear();
    const start = performance.now();
    execFileSync("sh", ["-c", 'cp -r "$0" "$1" && sync', shards, storagePath]);
    theirs.push(performance.now() - start);
  }
  const megabytes = (kib: number) => Math.round((kib * 1024) / 1e6);
  console.log(`Committing 1 GiB of shards: medians of ${ROUNDS}`);
  console.table({
    "ours, ms": Math.round(median(ours)),
    "cp and sync, ms": Math.round(median(theirs)),
    ratio: +(median(ours) / median(theirs)).toFixed(2),
    "the agent's peak, MB": megabytes(agentKib),
    "the driver's peak, MB": megabytes(process.resourceUsage().maxRSS),
  });
}
