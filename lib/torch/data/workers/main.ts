/** The program that a loader's worker thread runs. */
import { setImmediate } from "node:timers/promises";
import { inspect } from "node:util";
import { parentPort, workerData } from "node:worker_threads";
import { addon } from "../../../addon/addon.js";
import { serializeData } from "../../../payload/data.js";
import { unpack } from "../../../payload/unpack.js";
import "../../index.js";
import { sharingTensors } from "../../travel.js";
import { loadSeededBatch, streamBatches } from "../batches.js";
import { redirectDraws, seedWorker } from "../draws.js";
import { setWorkerInfo, wasWorkerInfoRead } from "../worker-info.js";
import type { BatchRequest, Program, Reply, Request, WorkerData } from "./messages.js";

const { id, numWorkers, program: packed, projectRoot } = workerData as WorkerData;
const port = parentPort!;

addon.computeOnThisThreadOnly();
redirectDraws();
// The user's modules may draw or seed as they load, which must not reach the training thread's generator.
seedWorker(BigInt(id));
const program = (await unpack(packed, { projectRoot })) as unknown as Program;

let epochSeed = 0n;
let stream: AsyncGenerator<unknown, void> | undefined;
let initialized: Promise<unknown> | undefined;
let isStopping = false;

function startEpoch(seed: bigint): void {
  epochSeed = seed;
  stream = undefined;
  seedWorker(seed + BigInt(id));
  setWorkerInfo({ id, numWorkers, seed: seed + BigInt(id), dataset: program.dataset });
}

async function load({ name, number, indices }: BatchRequest): Promise<Reply> {
  await (initialized ??= Promise.resolve(program.workerInitFn?.(id)));
  const { done, value } = indices
    ? { done: false, value: await loadSeededBatch(program, indices, epochSeed, number) }
    : await (stream ??= streamBatches(program)).next();
  if (done) return { kind: "end" };
  const bytes = sharingTensors(name, () => serializeData(value));
  return { kind: "batch", bytes, readWorkerInfo: wasWorkerInfoRead() };
}

function failure(error: unknown): Reply {
  try {
    return { kind: "error", bytes: serializeData(error) };
  } catch {
    // It holds something that cannot be sent, such as a socket.
    const { message = inspect(error), stack } = Object(error) as Partial<Error>;
    return { kind: "error", bytes: serializeData(Object.assign(new Error(message), stack && { stack })) };
  }
}

async function serve(request: Request): Promise<void> {
  if (request.kind === "epoch") return startEpoch(request.seed);
  if (request.kind === "stop") {
    await stream?.return();
    process.exit(); // of this thread alone
  }
  await setImmediate(); // lets a "stop" overtake the batches that were requested before it
  if (!isStopping) port.postMessage(await load(request).catch(failure));
}

let served = Promise.resolve();
port.on("message", (request: Request) => {
  isStopping ||= request.kind === "stop";
  served = served.then(() => serve(request));
});
