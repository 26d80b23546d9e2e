// Keeps the random draws of async data sets repeatable.
//
// Samples that load at the same time resume in whichever order their I/O ends, so they must not share a generator
// after their first `await`. Each call into a data set therefore gets a stream of its own for those later draws.

import { AsyncLocalStorage } from "node:async_hooks";
import { addon } from "../../addon/addon.js";
import { rand } from "../generated/functions.js";
import { Generator, nativeGenerator } from "../random.js";

/** The generators behind torch's draws and behind `Math.random()`. Most samples use neither, so both are made late. */
class RandomStream {
  #generator: Generator | undefined;
  #mathGenerator: Generator | undefined;
  #numbers: number[] = [];

  constructor(readonly seed: bigint) {}

  get generator(): Generator {
    return (this.#generator ??= new Generator().manualSeed(this.seed));
  }

  nextNumber(): number {
    if (this.#numbers.length === 0) {
      const generator = (this.#mathGenerator ??= new Generator().manualSeed(~this.seed));
      this.#numbers = rand([16], { generator, dtype: "float64" }).toArray() as number[];
    }
    return this.#numbers.pop()!;
  }
}

const calls = new AsyncLocalStorage<{ stream?: RandomStream }>();
let workerStream: RandomStream | undefined;
let users = 0;

const currentStream = () => calls.getStore()?.stream ?? workerStream;

function chooseGenerator() {
  const stream = currentStream();
  return stream && nativeGenerator(stream.generator);
}

/** The functions below take effect until this is disposed of. It slows every promise a little, so it is not always on. */
export function redirectDraws(): Disposable {
  if (users++ === 0) addon.chooseGenerators(chooseGenerator);
  return {
    [Symbol.dispose]() {
      if (--users > 0) return;
      addon.chooseGenerators(null);
      calls.disable();
    },
  };
}

/** Until its first `await`, `load` draws as its caller does, which gives Python's numbers. After it, from `seed`. */
export function seedLaterDraws<Result>(seed: bigint, load: () => Result): Result {
  const call: { stream?: RandomStream } = { stream: calls.getStore()?.stream };
  try {
    return calls.run(call, load);
  } finally {
    call.stream = new RandomStream(seed);
  }
}

/** All the functions that the result runs share one stream, from their first draw on. */
export function seedAllDraws(seed: bigint): <Result>(load: () => Result) => Result {
  const call = { stream: new RandomStream(seed) };
  return (load) => calls.run(call, load);
}

/** Seeds `Math.random()` too, as PyTorch seeds Python's `random` in its workers. */
export function seedWorker(seed: bigint): void {
  workerStream = new RandomStream(seed);
  Math.random = () => currentStream()!.nextNumber();
}
