// The time of one DDP step and the peak memory of a rank, beside Python's DDP on Gloo. Both jobs stay alive and
// take turns, so that a slow spell of the machine hits both.

import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { TorchDistributor } from "torch-distributor";
import { peerPython } from "./support/python.js";
import { scratchFolder } from "./support/scratch.js";
import { median } from "./support/statistics.js";

const numProcesses = 2;
const rounds = 10;
const stepsPerRound: Record<string, number> = { MLP: 50, CNN: 4, Transformer: 4, "ResNet-18": 2, LSTM: 4 };
const models = process.env.BENCH_MODELS?.split(",") ?? Object.keys(stepsPerRound);
/** Adds Python under torch.compile, which takes minutes to compile. Python's time is then the better of its two. */
const pythonModes = process.env.BENCH_COMPILE ? ["eager", "compiled"] : ["eager"];

interface Turn {
  stepMs: number;
  peakKiB: number;
  loss: number;
}

/** Starts a job whose ranks run as many steps as they are told to, over a socket at `address`. */
async function startRanks(
  distributor: TorchDistributor,
  file: string,
  model: string,
  address: string,
  ...args: string[]
) {
  const ranks: { socket: Socket; answers: AsyncIterator<string> }[] = [];
  const server = createServer((socket) => {
    const count = ranks.push({ socket, answers: createInterface(socket)[Symbol.asyncIterator]() });
    if (count === numProcesses) server.emit("ready");
  });
  server.listen(address).unref();
  const job = distributor.run(fileURLToPath(new URL(file, import.meta.url)), model, address, ...args);
  await Promise.race([once(server, "ready"), job]);

  return {
    /** The worst rank's figures. */
    async turn(steps: number): Promise<Turn> {
      for (const { socket } of ranks) socket.write(`${steps}\n`);
      const lines = await Promise.all(ranks.map(({ answers }) => answers.next()));
      if (lines.some(({ done }) => done)) await job;
      const turns = lines.map(({ value }) => JSON.parse(value as string) as Turn);
      const worst = (key: keyof Turn) => Math.max(...turns.map((turn) => turn[key]));
      return { stepMs: worst("stepMs"), peakKiB: worst("peakKiB"), loss: worst("loss") };
    },
    async stop(): Promise<void> {
      for (const { socket } of ranks) socket.end();
      server.close();
      await job;
    },
  };
}

/** The first round warms up. */
const typicalMs = (turns: Turn[]) => median(turns.slice(1).map(({ stepMs }) => stepMs));

/** Our turns, and then those of Python in each of its modes. */
async function measure(model: string, steps: number, pythonPath: string) {
  using scratch = scratchFolder();
  const distributor = new TorchDistributor({ numProcesses, pythonPath, useGpu: false });
  const jobs = await Promise.all([
    startRanks(distributor, "training-rank.ts", model, join(scratch.path, "node")),
    ...pythonModes.map((mode) =>
      startRanks(distributor, "training_peer.py", model, join(scratch.path, mode), mode),
    ),
  ]);
  const turns = jobs.map((): Turn[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, job] of jobs.entries()) turns[index]!.push(await job.turn(steps));
  }
  await Promise.all(jobs.map((job) => job.stop()));
  const losses = turns.map((own) => own.at(-1)!.loss);
  if (!(Math.max(...losses) - Math.min(...losses) < 0.01)) {
    throw new Error(`The ${model}s did not do the same work: their losses are ${losses.join(" and ")}.`);
  }
  return turns as [ours: Turn[], eager: Turn[], compiled?: Turn[]];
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
