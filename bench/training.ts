// The time of one DDP step and the peak memory of a rank, beside Python's DDP on Gloo.

import { TorchDistributor } from "torch-distributor";
import { peerPython } from "./support/python.js";
import { numProcesses, rounds, takeTurns, type Turn, typicalMs } from "./support/turns.js";

const stepsPerRound: Record<string, number> = { MLP: 50, CNN: 4, Transformer: 4, "ResNet-18": 2, LSTM: 4 };
const models = process.env.BENCH_MODELS?.split(",") ?? Object.keys(stepsPerRound);
/** Adds Python under torch.compile, which takes minutes to compile. Python's time is then the better of its two. */
const pythonModes = process.env.BENCH_COMPILE ? ["eager", "compiled"] : ["eager"];

/** Our turns, and then those of Python in each of its modes. */
async function measure(model: string, steps: number, pythonPath: string) {
  const distributor = new TorchDistributor({ numProcesses, pythonPath, useGpu: false });
  const launch =
    (file: string, ...args: string[]) =>
    (address: string) =>
      distributor.run(new URL(file, import.meta.url), model, address, ...args);
  const launches = [
    launch("training-rank.ts"),
    ...pythonModes.map((mode) => launch("training_peer.py", mode)),
  ];
  return (await takeTurns(model, steps, launches)) as [ours: Turn[], eager: Turn[], compiled?: Turn[]];
}

export default async function benchTraining(): Promise<void> {
  const python = peerPython();
  const [times, memory]: [Record<string, object>, Record<string, object>] = [{}, {}];
  for (const model of models) {
    const steps = stepsPerRound[model];
    if (!steps)
      throw new Error(`There is no model "${model}". Choose from: ${Object.keys(stepsPerRound).join(", ")}.`);
    const [ours, theirs, compiled] = await measure(model, steps, python);
    const [node, eager] = [typicalMs(ours), typicalMs(theirs)];
    const best = Math.min(eager, compiled ? typicalMs(compiled) : Infinity);
    times[model] = {
      Node: +node.toFixed(2),
      Python: +eager.toFixed(2),
      ...(compiled && { "Python, compiled": +typicalMs(compiled).toFixed(2) }),
      "times faster": +(best / node).toFixed(2),
    };
    const [early, late, pyLate] = [ours[0]!, ours.at(-1)!, theirs.at(-1)!].map(
      ({ peakKiB }) => peakKiB / 1024,
    );
    memory[model] = {
      steps: rounds * steps,
      Node: Math.round(late!),
      Python: Math.round(pyLate!),
      "Node / Python": +(late! / pyLate!).toFixed(2),
      "Node / Node at a tenth of the steps": +(late! / early!).toFixed(2),
    };
  }
  console.log(`One DDP step, ${numProcesses} ranks of 1 thread: median ms of ${rounds - 1} rounds, in turns`);
  console.table(times);
  console.log("Peak resident memory of a rank, MiB");
  console.table(memory);
}
