// Runs in each rank.

import { type Backend, type Data, initProcessGroup, type ProcessGroup } from "../../distributed/index.js";
import { tensor } from "../../torch/index.js";
import { type CollectiveName, inputValue, type Workload, workloads } from "./workloads.js";

export interface Settings {
  backend: Backend;
  collective: CollectiveName;
  sizes: number[];
  awaited: boolean;
  /** How long to spend on each size. */
  durationMs: number;
}

export interface Measurement {
  bytes: number;
  /** The median over batches of the slowest rank's time for one call. */
  microseconds: number;
  busGigabytesPerSecond: number;
}

const fewestBatches = 3;

function callerOf(group: ProcessGroup, { collective, awaited }: Settings, output: Data, input: Data) {
  const args =
    collective === "allReduce" ? [input] : collective === "broadcast" ? [input, 0] : [output, input];
  const method = Reflect.get(group, awaited ? collective : `${collective}Sync`) as (
    ...args: unknown[]
  ) => unknown;
  return method.bind(group, ...args);
}

async function microsecondsPerCall(call: () => unknown, calls: number, awaited: boolean): Promise<number> {
  const start = performance.now();
  if (awaited) for (let i = 0; i < calls; i++) await call();
  else for (let i = 0; i < calls; i++) call();
  return ((performance.now() - start) * 1000) / calls;
}

function check(actual: ArrayLike<number | bigint>, expected: Float32Array, what: string): void {
  for (let i = 0; i < expected.length; i++) {
    if (Math.abs((actual[i] as number) - expected[i]!) <= 1e-4 * expected[i]!) continue;
    throw new Error(`${what} gave ${actual[i]} at index ${i}, where ${expected[i]} is right.`);
  }
}

function filled(length: number, valueAt: (index: number) => number): Float32Array {
  const values = new Float32Array(length);
  for (let i = 0; i < length; i++) values[i] = valueAt(i);
  return values;
}

async function measureSize(group: ProcessGroup, settings: Settings, size: number): Promise<Measurement> {
  const { rank, worldSize: ranks } = group;
  const workload: Workload = workloads[settings.collective];
  const share = Math.ceil(size / 4 / ranks);
  const whole = workload.output === "in place" ? Math.ceil(size / 4) : share * ranks;
  const lengths = { whole, share, "in place": whole };
  // Few enough that a sum of sums stays within float32.
  const calls = Math.max(1, Math.min(50, Math.floor(100 / Math.log2(ranks + 1)), Math.ceil(2 ** 20 / whole)));
  const start = filled(lengths[workload.input], (index) => inputValue(rank, index));
  const expected = filled(lengths[workload.output], (index) =>
    workload.expected(index, { rank, ranks, share, calls }),
  );

  const allocate = (length: number) => {
    const zeros = new Float32Array(length);
    return settings.backend === "nccl" ? tensor(zeros, { device: "cuda" }) : zeros;
  };
  const input = allocate(start.length);
  const output = workload.output === "in place" ? input : allocate(expected.length);
  const call = callerOf(group, settings, output, input);

  const times: number[] = [];
  const began = performance.now();
  for (let elapsedMs = 0; elapsedMs < settings.durationMs || times.length <= fewestBatches;) {
    if (input instanceof Float32Array) input.set(start);
    else input.copy_(tensor(start));
    group.barrierSync();
    const slowest = Float64Array.of(
      await microsecondsPerCall(call, calls, settings.awaited),
      performance.now() - began,
    );
    group.allReduceSync(slowest, { op: "max" });
    check(output instanceof Float32Array ? output : output.toTypedArray(), expected, settings.collective);
    times.push(slowest[0]!);
    elapsedMs = slowest[1]!;
  }

  const warm = times.slice(1).sort((a, b) => a - b);
  const microseconds = warm[warm.length >> 1]!;
  const bytes = 4 * whole;
  return {
    bytes,
    microseconds,
    busGigabytesPerSecond: (bytes * workload.busFactor(ranks)) / microseconds / 1000,
  };
}

export async function measure(settings: Settings): Promise<Measurement[]> {
  await using group = await initProcessGroup({ backend: settings.backend });
  const measurements = [];
  for (const size of settings.sizes) measurements.push(await measureSize(group, settings, size));
  return measurements;
}
