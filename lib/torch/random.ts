import { randomBytes } from "node:crypto";
import { addon } from "../addon/addon.js";
import type { Opaque } from "../addon/tensor-api.js";
import { afterEachRun, usesRunState } from "../support/system/run-state.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { readOptions } from "../support/validation/options.js";
import { checkDevice, type Device } from "./dtype.js";
import { makeRoom, makeRoomForObject } from "./memory.js";
import { checkTensor, handleOf, internal, Tensor } from "./tensor.js";

type NativeGenerator = Opaque<"generator">;

function toSeed(seed: number | bigint): bigint {
  if (typeof seed !== "bigint" && !Number.isInteger(seed)) throw invalidArgument("seed", "an integer", seed);
  return BigInt.asUintN(64, BigInt(seed));
}

/** Seeds the random numbers of every device. The same seed gives the same numbers as in Python. */
export function manualSeed(seed: number | bigint): void {
  usesRunState("manualSeed()");
  addon.manualSeed(toSeed(seed));
}

// A new process has a random seed.
afterEachRun(() => addon.manualSeed(randomBytes(8).readBigUInt64LE()));

export function stateOf(generator: NativeGenerator): Tensor {
  makeRoom();
  return new Tensor(internal, addon.generatorState(generator));
}

export function restoreState(generator: NativeGenerator, state: Tensor): void {
  checkTensor("state", state);
  addon.setGeneratorState(generator, handleOf(state));
}

const cpuGenerator = addon.defaultGenerator("cpu");

export function initialSeed(): bigint {
  return addon.generatorSeed(cpuGenerator);
}

/** Where the CPU's random numbers have got to, as a uint8 tensor that a checkpoint can hold. */
export function getRngState(): Tensor {
  return stateOf(cpuGenerator);
}

export function setRngState(state: Tensor): void {
  usesRunState("setRngState()");
  restoreState(cpuGenerator, state);
}

export let nativeGenerator: (generator: Generator) => NativeGenerator;
export let isGenerator: (value: unknown) => value is Generator;

/** A stream of random numbers apart from the global one. Pass it as `{ generator }`. */
export class Generator {
  readonly #native: NativeGenerator;

  static {
    nativeGenerator = (generator) => generator.#native;
    isGenerator = (value) => typeof value === "object" && value !== null && #native in value;
  }

  constructor(options: { device?: Device } = {}) {
    const { device = "cpu" } = readOptions("Generator", options, { device: checkDevice });
    makeRoomForObject();
    this.#native = addon.createGenerator(device);
  }

  manualSeed(seed: number | bigint): this {
    addon.seedGenerator(this.#native, toSeed(seed));
    return this;
  }

  initialSeed(): bigint {
    return addon.generatorSeed(this.#native);
  }

  getState(): Tensor {
    return stateOf(this.#native);
  }

  setState(state: Tensor): this {
    restoreState(this.#native, state);
    return this;
  }
}
