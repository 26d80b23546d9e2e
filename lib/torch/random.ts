import { addon } from "../native/addon.js";
import type { Opaque } from "../native/tensor-api.js";
import { invalidArgument } from "../validation/arguments.js";

function toSeed(seed: number | bigint): bigint {
  if (typeof seed !== "bigint" && !Number.isInteger(seed)) throw invalidArgument("seed", "an integer", seed);
  return BigInt.asUintN(64, BigInt(seed));
}

/** Seeds the random numbers of every device. The same seed gives the same numbers as in Python. */
export function manualSeed(seed: number | bigint): void {
  addon.manualSeed(toSeed(seed));
}

export let nativeGenerator: (generator: Generator) => Opaque<"generator">;

/** A stream of random numbers on the CPU, apart from the global one. Pass it as `{ generator }`. */
export class Generator {
  readonly #native = addon.createGenerator();

  static {
    nativeGenerator = (generator) => generator.#native;
  }

  manualSeed(seed: number | bigint): this {
    addon.seedGenerator(this.#native, toSeed(seed));
    return this;
  }
}
