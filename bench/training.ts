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
const stepsPerRound = { MLP: 100, CNN: 10 };

interface Turn {
  stepMs: number;
  peakKiB: number;
  loss: number;
}

/** Starts a job whose ranks run as many steps as they are told to, over a socket at `address`. */
async function startRanks(distributor: TorchDistributor, file: string, model: string, address: string) {
  const ranks: { socket: Socket; answers: AsyncIterator<string> }[] = [];
  const server = createServer((socket) => {
    const count = ranks.push({ socket, answers: createInterface(socket)[Symbol.asyncIterator]() });
    if (count === numProcesses) server.emit("ready");
  });
  server.listen(address).unref();
  const job = distributor.run(fileURLToPath(new URL(file, import.meta.url)), model, address);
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

async function measure(
  model: string,
  steps: number,
  pythonPath: string,
): Promise<[ours: Turn[], theirs: Turn[]]> {
  using scratch = scratchFolder();
  const distributor = new TorchDistributor({ numProcesses, pythonPath, useGpu: false });
  const [node, python] = await Promise.all([
    startRanks(distributor, "training-rank.ts", model, join(scratch.path, "node")),
    startRanks(distributor, "training_peer.py", model, join(scratch.path, "python")),
  ]);
  const [ours, theirs]: [Turn[], Turn[]] = [[], []];
  for (let round = 0; round < rounds; round++) {
    ours.push(await node.turn(steps));
    theirs.push(await python.turn(steps));
  }
  await Promise.all([node.stop(), python.stop()]);
  const losses = [ours.at(-1)!.loss, theirs.at(-1)!.loss] as const;
  if (!(Math.abs(losses[0] - losses[1]) < 0.01)) {
    throw new Error(`The two ${model}s did not do the same work: their losses are ${losses.join(" and ")}.`);
  }
  return [ours, theirs];
}

export default async function benchTraining(): Promise<void> {
  const python = peerPython();
  const [times, memory]: [Record<string, object>, Record<string, object>] = [{}, {}];
  for (const [model, steps] of Object.entries(stepsPerRound)) {
    const [ours, theirs] = await measure(model, steps, python);
    // The first round warms both up.
    const [node, py] = [ours, theirs].map((turns) => median(turns.slice(1).map(({ stepMs }) => stepMs)));
    times[model] = {
      Node: +node!.toFixed(2),
      Python: +py!.toFixed(2),
      "times faster": +(py! / node!).toFixed(2),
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
