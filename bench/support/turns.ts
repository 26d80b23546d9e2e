// Training jobs that stay alive and take turns, so that a slow spell of the machine hits them all.

import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { scratchFolder } from "./scratch.js";
import { median } from "./statistics.js";

export const numProcesses = 2;
export const rounds = 10;

export interface Turn {
  stepMs: number;
  peakKiB: number;
  loss: number;
}

/** Runs a job to its end. Its ranks connect to the socket at `address`, and run as many steps as they are told to. */
export type Launch = (address: string) => Promise<unknown>;

async function startRanks(launch: Launch, address: string, numRanks: number) {
  const ranks: { socket: Socket; answers: AsyncIterator<string> }[] = [];
  const server = createServer((socket) => {
    const count = ranks.push({ socket, answers: createInterface(socket)[Symbol.asyncIterator]() });
    if (count === numRanks) server.emit("ready");
  });
  server.listen(address).unref();
  const job = launch(address);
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
export const typicalMs = (turns: Turn[]) => median(turns.slice(1).map(({ stepMs }) => stepMs));

/** Each job's turns of `steps` steps. All must reach the same loss. */
export async function takeTurns(
  model: string,
  steps: number,
  launches: Launch[],
  { rounds: numRounds = rounds, ranks = numProcesses } = {},
): Promise<Turn[][]> {
  using scratch = scratchFolder();
  const jobs = await Promise.all(
    launches.map((launch, index) => startRanks(launch, join(scratch.path, `${index}`), ranks)),
  );
  const turns = jobs.map((): Turn[] => []);
  for (let round = 0; round < numRounds; round++) {
    for (const [index, job] of jobs.entries()) turns[index]!.push(await job.turn(steps));
  }
  await Promise.all(jobs.map((job) => job.stop()));
  const losses = turns.map((own) => own.at(-1)!.loss);
  if (!(Math.max(...losses) - Math.min(...losses) < 0.01)) {
    throw new Error(`The ${model}s did not do the same work: their losses are ${losses.join(" and ")}.`);
  }
  return turns;
}
