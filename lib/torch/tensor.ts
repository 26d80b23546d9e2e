import { addon } from "../addon/addon.js";
import type { Handle } from "../addon/tensor-api.js";
import { checkType, invalidArgument } from "../support/validation/arguments.js";
import { checkBoolean } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { runBackward } from "./autograd/backward.js";
import { type Device, type DType, dtypeOfCode } from "./dtype.js";
import { makeRoom, watch } from "./memory.js";

const disposed: Handle = -1;

/** The first argument of Tensor's constructor, which only this package holds. */
export const internal = Symbol("internal");

export let handleOf: (tensor: Tensor) => Handle;

/** Unlike `instanceof`, true only of an object that really has a handle. */
export let isTensor: (value: unknown) => value is Tensor;

let newTensors: Tensor[] | undefined;

/** From now on, adds each new tensor to `list`. Returns the list that was in use. */
export function recordNewTensors(list: Tensor[] | undefined): Tensor[] | undefined {
  const previous = newTensors;
  newTensors = list;
  return previous;
}

let beforeBackward: ((root: Handle) => void) | undefined;

/** For DistributedDataParallel, which must see each backward pass before it starts. */
export function setBeforeBackward(listener: (root: Handle) => void): void {
  beforeBackward = listener;
}

export const BACKWARD_CHECKS = { retainGraph: checkBoolean, createGraph: checkBoolean };

export interface BackwardOptions {
  retainGraph?: boolean;
  createGraph?: boolean;
}

/**
 * A libtorch tensor. Its methods are PyTorch's, in camelCase, and take keyword arguments in one last object. Its
 * memory is freed by itself; `dispose()` frees it sooner.
 *
 * @example
 * const a = torch.randn([2, 3], { requiresGrad: true });
 * a.matmul(a.T).sum(1, { keepdim: true }).mean().backward();
 * console.log(a.grad?.toArray());
 */
export class Tensor {
  #handle: Handle;

  static {
    handleOf = (tensor) => tensor.#handle;
    isTensor = (value): value is Tensor => typeof value === "object" && value !== null && #handle in value;
  }

  constructor(key: typeof internal, handle: Handle) {
    if (key !== internal) throw new TypeError("Make a tensor with torch.tensor(), not with new Tensor().");
    this.#handle = handle;
    watch(handle, this);
    newTensors?.push(this);
  }

  get shape(): number[] {
    return addon.shapeOf(this.#handle);
  }

  get dtype(): DType {
    return dtypeOfCode(addon.dtypeOf(this.#handle));
  }

  get device(): Device {
    return addon.deviceOf(this.#handle);
  }

  get isLeaf(): boolean {
    return addon.isLeaf(this.#handle);
  }

  get requiresGrad(): boolean {
    return addon.requiresGrad(this.#handle);
  }

  set requiresGrad(value: boolean) {
    checkType("requiresGrad", value, "boolean");
    addon.setRequiresGrad(this.#handle, value);
  }

  /** The name of the operation that autograd recorded for this tensor, or null. */
  get gradFn(): string | null {
    return addon.gradFnName(this.#handle);
  }

  get grad(): Tensor | null {
    makeRoom();
    const grad = addon.gradOf(this.#handle);
    return grad === null ? null : new Tensor(internal, grad);
  }

  set grad(value: Tensor | null) {
    addon.setGrad(this.#handle, optionalHandle("grad", value));
  }

  /** Adds the gradient of this tensor to the `grad` of each leaf that it was computed from. */
  backward(options?: BackwardOptions): void;
  backward(gradient: Tensor | null | undefined, options?: BackwardOptions): void;
  backward(first?: Tensor | BackwardOptions | null, second: BackwardOptions = {}): void {
    const [gradient, options] = first && !isTensor(first) ? [null, first] : [first, second];
    const { createGraph = false, retainGraph = createGraph } = readOptions(
      "backward()",
      options,
      BACKWARD_CHECKS,
    );
    beforeBackward?.(this.#handle);
    runBackward(() =>
      addon.backward(this.#handle, optionalHandle("gradient", gradient), retainGraph, createGraph),
    );
  }

  /** Lets go of the memory now. Views and autograd graphs that share it keep it. */
  dispose(): void {
    if (this.#handle === disposed) return;
    addon.releaseTensor(this.#handle);
    this.#handle = disposed;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

export function isDisposed(tensor: Tensor): boolean {
  return handleOf(tensor) === disposed;
}

/** The very same tensor to autograd, but with a life of its own: disposing of one leaves the other. */
export function secondHandle(tensor: Tensor): Tensor {
  return new Tensor(internal, addon.copyHandle(handleOf(tensor)));
}

export function checkTensor(parameter: string, value: unknown): asserts value is Tensor {
  if (!isTensor(value)) throw invalidArgument(parameter, "a Tensor", value);
}

export function optionalHandle(parameter: string, value: unknown): Handle | null {
  if (value === null || value === undefined) return null;
  checkTensor(parameter, value);
  return handleOf(value);
}
