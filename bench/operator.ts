// What one call of an operator costs on tensors too small for the arithmetic to matter, beside Python.

import * as torch from "torch-distributor/torch";
import { startPeer } from "./support/python.js";
import { median } from "./support/statistics.js";

// A round is long enough to pay for the collections that free its results.
const calls = 20_000;
const rounds = 51;

const [a, b, m] = [torch.ones(4), torch.ones(4), torch.ones(4, 4)];
const w = torch.ones(4, { requiresGrad: true });
const cases: Record<string, () => unknown> = {
  "a.add(b)": () => a.add(b),
  "w.add(b)": () => w.add(b),
  "a.add_(b)": () => a.add_(b),
  "a.mul(0.5)": () => a.mul(0.5),
  "m.matmul(m)": () => m.matmul(m),
  "m.sum(1, keepdim=True)": () => m.sum(1, { keepdim: true }),
  "m.view(2, 8)": () => m.view(2, 8),
};

function microsecondsPerCall(call: () => unknown): number {
  const start = performance.now();
  for (let i = 0; i < calls; i++) call();
  return ((performance.now() - start) * 1000) / calls;
}

export default async function benchOperators(): Promise<void> {
  using peer = startPeer(new URL("operator_peer.py", import.meta.url));
  torch.setNumThreads(1);

  console.log(`One operator call, 1 thread: median µs of ${rounds} rounds of ${calls} calls, in turns`);
  const table: Record<string, object> = {};
  for (const [statement, call] of Object.entries(cases)) {
    const ours: number[] = [];
    const theirs: number[] = [];
    for (let round = 0; round <= rounds; round++) {
      ours.push(microsecondsPerCall(call));
      theirs.push(Number(await peer.ask(`${calls} ${statement}`)));
    }
    // The machine's speed moves between rounds, so each is set against its own neighbour.
    const ratios = ours.map((time, round) => time / theirs[round]!);
    const typical = (values: number[]) => +median(values.slice(1)).toFixed(2); // round 0 warms both up
    table[statement] = { Node: typical(ours), Python: typical(theirs), "Node / Python": typical(ratios) };
  }
  console.table(table);
}
