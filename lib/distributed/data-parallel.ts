import { addon } from "../addon/addon.js";
import { type Copy, copyHiddenState } from "../torch/nn/utils/deep-copy.js";
import { isGradEnabled } from "../torch/grad-mode.js";
import { checkModule, Module } from "../torch/nn/module.js";
import { shards } from "../torch/nn/shards.js";
import { callSynchronous } from "../torch/synchronous.js";
import { handleOf, type Tensor } from "../torch/tensor.js";
import { checkType, invalidArgument } from "../support/validation/arguments.js";
import { type Check, checkBoolean } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { GradientAverager } from "./gradient-averager.js";
import { checkGroup, groupOrDefault } from "./group-option.js";
import { UnevenInputs } from "./join.js";
import { checkSameModel } from "./model-check.js";
import { nativeGroupOf, type ProcessGroup } from "./process-group.js";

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
  processGroup: checkGroup,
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
  const processGroup = groupOrDefault("DistributedDataParallel", options.processGroup);
  const { bucketCapMb = 25 } = options;
  const { broadcastBuffers = true, findUnusedParameters = false, gradientAsBucketView = false } = options;
  const flags = { broadcastBuffers, findUnusedParameters, gradientAsBucketView };
  return { processGroup, bucketCapMb, ...flags };
}

/** The options of the copy that `deepCopy` is making. Its constructor must not communicate, as only one rank may copy. */
const copying = new WeakSet<DistributedDataParallelOptions>();

/**
 * Trains one model on all ranks of a group. All ranks start from the first rank's weights, and each `backward()`
 * leaves every rank with the average of their gradients.
 *
 * @param module The model. Every rank must pass one with the same parameters and buffers.
 * @param options The group, and how gradients and buffers are exchanged.
 *
 * @example
 * await initProcessGroup();
 * const ddp = new DistributedDataParallel(new nn.Linear(784, 10));
 * const optimizer = new optim.SGD(ddp.parameters(), { lr: 0.1 });
 * nn.functional.crossEntropy(ddp.forward(images), labels).backward();
 * optimizer.step();
 */
export class DistributedDataParallel<Wrapped extends Module = Module> extends Module<
  Parameters<Wrapped["forward"]>,
  ReturnType<Wrapped["forward"]>
> {
  /** The model that was wrapped. Use it to save or to evaluate on one rank alone. */
  readonly module: Wrapped;
  readonly processGroup: ProcessGroup;

  readonly #options: DistributedDataParallelOptions;
  readonly #averager: GradientAverager;
  readonly #sharesBuffers: boolean;
  #syncsGradients = true;
  #lastPassSynced = true;
  #isDisposed = false;
  #join?: UnevenInputs;

  constructor(module: Wrapped, options: DistributedDataParallelOptions = {}) {
    super();
    checkModule("the module", module);
    const settings = settingsFrom(options);
    const { processGroup, broadcastBuffers, bucketCapMb, ...flags } = settings;
    this.module = module;
    this.processGroup = processGroup;
    this.training = module.training;
    this.#options = settings;

    const parameters = module.namedParameters();
    if (parameters.some(([, parameter]) => shards.has(parameter)))
      throw new TypeError(
        "A sharded model averages its own gradients. Use it without DistributedDataParallel.",
      );
    const buffers = broadcastBuffers ? module.namedBuffers() : [];
    this.#sharesBuffers = buffers.length > 0;
    this.#averager = new GradientAverager(processGroup, {
      ...flags,
      bucketBytes: Math.ceil(bucketCapMb * 2 ** 20),
    });
    if (copying.has(options)) return;

    checkSameModel("DistributedDataParallel", processGroup, [...parameters, ...buffers]);
    if (!this.#averager.start(module)) {
      throw new TypeError(
        "DistributedDataParallel needs a module with a parameter that requires a gradient.",
      );
    }
    this.#broadcast([...parameters, ...buffers].map(([, tensor]) => tensor));
  }

  forward(...inputs: Parameters<Wrapped["forward"]>): ReturnType<Wrapped["forward"]> {
    if (this.#isDisposed) {
      throw new Error("This DistributedDataParallel has been disposed. Call its module, or wrap that again.");
    }
    // A copy starts here, so that one used only for inference, such as a moving average, has no buckets.
    const records = isGradEnabled() && this.#averager.start(this.module);
    const willSync = isGradEnabled() && this.#syncsGradients;
    const sharesBuffers = this.#sharesBuffers && this.#lastPassSynced;
    this.#join?.announce({ records, willSync, sharesBuffers });
    if (records) this.#averager.beginForward(willSync);
    if (sharesBuffers && this.#join) this.#join.shareBuffers();
    else if (sharesBuffers) this.#broadcast(this.module.buffers());
    const output = this.module.forward(...inputs) as ReturnType<Wrapped["forward"]>;
    this.#lastPassSynced = willSync;
    return records ? this.#averager.endForward(output, willSync) : output;
  }

  /**
   * Accumulates gradients without exchanging them. The next backward pass outside `fn` averages all that has
   * accumulated.
   *
   * @param fn A synchronous function that makes forward and backward passes.
   *
   * @example
   * ddp.noSync(() => ddp.forward(x).sum().backward());
   * ddp.forward(x).sum().backward();
   */
  noSync<Result>(fn: () => Result): Result {
    const previous = this.#syncsGradients;
    this.#syncsGradients = false;
    try {
      return callSynchronous("noSync()", fn);
    } finally {
      this.#syncsGradients = previous;
    }
  }

  /**
   * Runs a training loop whose length differs by rank. A rank that has finished goes on adding zeros to the others'
   * averages. At the end, every rank gets the weights of one that trained the longest.
   *
   * @param loop The whole loop. It must make no collective calls of its own.
   *
   * @example
   * await ddp.join(async () => {
   *   for await (const batch of loader) trainOn(batch);
   * });
   */
  async join<Result>(loop: () => Result): Promise<Awaited<Result>> {
    checkType("the argument of join()", loop, "function");
    if (this.#join) throw new Error("This DistributedDataParallel is inside join() already.");
    this.#join = new UnevenInputs(this.processGroup, this.module, this.#averager);
    try {
      const result = await loop();
      await this.#join.followOthers();
      this.#lastPassSynced = true;
      return result;
    } finally {
      this.#join = undefined;
    }
  }

  /** Stops averaging now, and frees the buckets. `module` goes on as an ordinary model. */
  dispose(): void {
    this.#isDisposed = true;
    this.#averager.stop();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [copyHiddenState](copy: Copy): this {
    const options = { ...this.#options };
    copying.add(options);
    // A subclass's constructor may take other arguments, so only this one runs.
    return Reflect.construct(DistributedDataParallel, [copy(this.module), options], this.constructor) as this;
  }

  #broadcast(tensors: Tensor[]): void {
    addon.broadcastTensors(nativeGroupOf(this.processGroup), tensors.map(handleOf));
  }
}
