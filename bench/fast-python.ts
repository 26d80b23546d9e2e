// The same Python scripts under `run --fast-python` and under torchrun.

import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { defaultSizes, formatSize, parseSizes } from "#lib/cli/bench/sizes.js";
import { peerPython } from "./support/python.js";
import { median } from "./support/statistics.js";
import { numProcesses, rounds, takeTurns, typicalMs } from "./support/turns.js";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const stepsPerRound = { MLP: 50, Transformer: 4 };
const allReduceRounds = 3;

function launcher(program: string, ...flags: string[]) {
  const env = { ...process.env, PYTHON_EXEC: peerPython(), OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo" };
  const common = ["--standalone", "--local-addr=127.0.0.1", `--nproc-per-node=${numProcesses}`];
  return async (script: string, ...args: string[]) =>
    (await promisify(execFile)(program, [...flags, ...common, here(script), ...args], { env })).stdout;
}

const row = (ours: number, theirs: number) => ({
  "--fast-python": +ours.toPrecision(3),
  torchrun: +theirs.toPrecision(3),
  "times faster": +(theirs / ours).toPrecision(3),
});

export default async function benchFastPython(): Promise<void> {
  const launchers = [
    launcher(process.execPath, here("../dist/cli/main.js"), "run", "--fast-python"),
    launcher(join(dirname(peerPython()), "torchrun")),
  ];

  const steps: Record<string, object> = {};
  for (const [model, count] of Object.entries(stepsPerRound)) {
    const launches = launchers.map((run) => (address: string) => run("training_peer.py", model, address));
    const [ours, theirs] = (await takeTurns(model, count, launches)).map(typicalMs);
    steps[model] = row(ours!, theirs!);
  }
  console.log(`One DDP step, ${numProcesses} ranks of 1 thread: median ms of ${rounds - 1} rounds, in turns`);
  console.table(steps);

  const sizes = parseSizes(defaultSizes);
  const times = launchers.map((): number[][] => []);
  for (let round = 0; round < allReduceRounds; round++) {
    for (const [index, run] of launchers.entries()) {
      const printed = await run("collectives/all_reduce.py", "200", ...sizes.map(String));
      times[index]!.push(printed.match(/[\d.]+$/gm)!.map(Number));
    }
  }
  const bySize = sizes.map((size, at) => {
    const [ours, theirs] = times.map((own) => median(own.map((round) => round[at]!)));
    return [formatSize(size), row(ours!, theirs!)];
  });
  console.log(
    `float32 all-reduce on ${numProcesses} ranks: median µs of ${allReduceRounds} rounds, in turns`,
  );
  console.table(Object.fromEntries(bySize));
}
