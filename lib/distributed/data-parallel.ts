import { addon } from "../addon/addon.js";
import type { NativeReducer } from "../addon/distributed-api.js";
import { isGradEnabled } from "../torch/grad-mode.js";
import { checkModule, Module } from "../torch/nn/module.js";
import { callSynchronous } from "../torch/synchronous.js";
import { handleOf, internal, isTensor, Tensor } from "../torch/tensor.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { type Check, checkBoolean } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { getDefaultGroup } from "./init.js";
import { checkSameModel } from "./model-check.js";
import { nativeGroupOf, ProcessGroup } from "./process-group.js";

export interface DistributedDataParallelOptions {
  /** The default is the group that `initProcessGroup()` made. */
  processGroup?: ProcessGroup;
  /** Whether each forward pass starts from the first rank's buffers. The default is true. */
  broadcastBuffers?: boolean;
  /** Gradients are averaged in buckets of about this many MiB. The default is 25. */
  bucketCapMb?: number;
  /** Allows a forward pass to leave parameters out, at the cost of a walk over its graph. The default is false. */
  findUnusedParameters?: boolean;
  /** Makes each `grad` a view of its bucket, which saves a copy of the gradients. The default is false. */
  gradientAsBucketView?: boolean;
}

const WRAPPER_CHECKS: Record<keyof DistributedDataParallelOptions, Check> = {
  processGroup(name, value) {
    if (!(value instanceof ProcessGroup)) throw invalidArgument(name, "a process group", value);
  },
  broadcastBuffers: checkBoolean,
  bucketCapMb(name, value) {
    if (!(Number.isFinite(value) && (value as number) > 0))
      throw invalidArgument(name, "a positive number", value);
  },
  findUnusedParameters: checkBoolean,
  gradientAsBucketView: checkBoolean,
};

function settingsFrom(given: DistributedDataParallelOptions) {
  const options = readOptions("DistributedDataParallel", given, WRAPPER_CHECKS);
  const { processGroup = getDefaultGroup(), bucketCapMb = 25 } = options;
  const { broadcastBuffers = true, findUnusedParameters = false, gradientAsBucketView = false } = options;
  if (processGroup === undefined) {
    throw new Error("DistributedDataParallel needs a process group. Await initProcessGroup() first.");
  }
  const flags = { broadcastBuffers, findUnusedParameters, gradientAsBucketView };
  return { processGroup, bucketBytes: Math.ceil(bucketCapMb * 2 ** 20), ...flags };
}

/** `value` with each tensor replaced, in arrays, Maps and objects at any depth. What holds none stays as it is. */
function mapTensors(value: unknown, replace: (tensor: Tensor) => Tensor, seen = new Set<unknown>()): unknown {
  if (isTensor(value)) return replace(value);
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return value;
  if (value instanceof Module || seen.has(value)) return value;
  const inside = new Set(seen).add(value);
  const before: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  const after = before.map(([key, item]) => [key, mapTensors(item, replace, inside)] as const);
  if (after.every(([, item], index) => Object.is(item, before[index]![1]))) return value;
  if (value instanceof Map) return new Map(after);
  const copy: object = Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value));
  return Object.assign(copy, Object.fromEntries(after));
}

/** c10d's advice is in Python's terms. */
function reworded(error: unknown): unknown {
  if (!(error instanceof Error) || !error.message.includes("Expected to have finished reduction"))
    return error;
  return new Error(
    "The last backward pass did not reach every parameter, so its gradients were never averaged. If the model " +
      "leaves parameters out, pass { findUnusedParameters: true } to DistributedDataParallel.",
    { cause: error },
  );
}

/**
 * Trains one model on all ranks of a group. It starts them from the first rank's weights, and each `backward()`
 * leaves every rank with the average of their gradients.
 */
export class DistributedDataParallel<Wrapped extends Module = Module> extends Module<
  Parameters<Wrapped["forward"]>,
  ReturnType<Wrapped["forward"]>
> {
  readonly module: Wrapped;
  readonly processGroup: ProcessGroup;

  readonly #reducer: NativeReducer;
  readonly #findsUnused: boolean;
  readonly #sharesBuffers: boolean;
  #syncsGradients = true;
  #lastPassSynced = true;

  constructor(module: Wrapped, options: DistributedDataParallelOptions = {}) {
    super();
    checkModule("the module", module);
    const { processGroup, broadcastBuffers, ...reducerOptions } = settingsFrom(options);
    this.module = module;
    this.processGroup = processGroup;
    this.training = module.training;
    this.#findsUnused = reducerOptions.findUnusedParameters;

    const parameters = module.namedParameters();
    const buffers = broadcastBuffers ? module.namedBuffers() : [];
    checkSameModel(processGroup, [...parameters, ...buffers]);
    const learnt = module.parameters().filter(({ requiresGrad }) => requiresGrad);
    if (learnt.length === 0) {
      throw new TypeError(
        "DistributedDataParallel needs a module with a parameter that requires a gradient.",
      );
    }
    this.#sharesBuffers = buffers.length > 0;
    this.#broadcast([...parameters, ...buffers].map(([, tensor]) => tensor));
    this.#reducer = addon.createReducer(nativeGroupOf(processGroup), learnt.map(handleOf), reducerOptions);
  }

  forward(...inputs: Parameters<Wrapped["forward"]>): ReturnType<Wrapped["forward"]> {
    const willSync = isGradEnabled() && this.#syncsGradients;
    try {
      if (isGradEnabled()) addon.prepareForForward(this.#reducer, willSync);
    } catch (error) {
      throw reworded(error);
    }
    if (this.#sharesBuffers && this.#lastPassSynced) this.#broadcast(this.module.buffers());
    const output: unknown = this.module.forward(...inputs);
    this.#lastPassSynced = willSync;
    return (willSync ? this.#expectBackward(output) : output) as ReturnType<Wrapped["forward"]>;
  }

  /** Forward and backward passes in `fn` only add to this rank's gradients. The next pass outside averages them. */
  noSync<Result>(fn: () => Result): Result {
    const previous = this.#syncsGradients;
    this.#syncsGradients = false;
    try {
      return callSynchronous("noSync()", fn);
    } finally {
      this.#syncsGradients = previous;
    }
  }

  #broadcast(tensors: Tensor[]): void {
    addon.broadcastTensors(nativeGroupOf(this.processGroup), tensors.map(handleOf));
  }

  #expectBackward(output: unknown): unknown {
    const outputs = new Set<Tensor>();
    if (this.#findsUnused)
      mapTensors(output, (tensor) => (tensor.requiresGrad && outputs.add(tensor), tensor));
    const joined = addon.prepareForBackward(this.#reducer, [...outputs].map(handleOf));
    if (joined.length === 0) return output;
    const replacements = new Map(
      [...outputs].map((tensor, index) => [tensor, new Tensor(internal, joined[index]!)]),
    );
    return mapTensors(output, (tensor) => replacements.get(tensor) ?? tensor);
  }
}
