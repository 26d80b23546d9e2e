// How long loading a model's weights takes, and how far it raises the peak of memory, beside Python.

import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as torch from "torch-distributor/torch";
import { startPeer } from "./support/python.js";
import { scratchFolder } from "./support/scratch.js";
import { median } from "./support/statistics.js";

const [layers, width] = [24, 2048];
const rounds = 3;
const ourScript = fileURLToPath(new URL("weights/load.js", import.meta.url));

interface Cost {
  seconds: number;
  bytes: number;
}

export default async function benchWeights(): Promise<void> {
  using folder = scratchFolder();
  using peer = startPeer(new URL("weights/load.py", import.meta.url));
  const linears = Array.from({ length: layers }, () => new torch.nn.Linear(width, width));
  const state = new torch.nn.Sequential(...linears).stateDict();
  await torch.save(state, join(folder.path, "model.pt"));
  await torch.saveSafetensors(join(folder.path, "model.safetensors"), state);

  console.log(`Loading weights into a built model, and one forward pass: medians of ${rounds} processes`);
  const table: Record<string, object> = {};
  for (const name of ["model.pt", "model.safetensors"]) {
    const path = join(folder.path, name);
    for (const way of ["copy", "assign", "mmap and assign"]) {
      const request = JSON.stringify({ path, layers, width, way });
      const [ours, theirs]: [Cost[], Cost[]] = [[], []];
      for (let round = 0; round < rounds; round++) {
        ours.push(JSON.parse(execFileSync(process.execPath, [ourScript, request]).toString()) as Cost);
        theirs.push(JSON.parse(await peer.ask(request)) as Cost);
      }
      const time = (costs: Cost[]) => median(costs.map(({ seconds }) => seconds));
      const rise = (costs: Cost[]) => median(costs.map(({ bytes }) => bytes)) / statSync(path).size;
      table[`${name}, ${way}`] = {
        "Node, s": +time(ours).toFixed(3),
        "Python, s": +time(theirs).toFixed(3),
        "Node, rise / file": +rise(ours).toFixed(2),
        "Python, rise / file": +rise(theirs).toFixed(2),
      };
    }
  }
  console.table(table);
}
