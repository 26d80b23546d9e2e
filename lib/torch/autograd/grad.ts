import { addon } from "../../addon/addon.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { checkBoolean, checkedLater } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { runBackward } from "./backward.js";
import { makeRoom } from "../memory.js";
import {
  BACKWARD_CHECKS,
  type BackwardOptions,
  handleOf,
  internal,
  isTensor,
  optionalHandle,
  Tensor,
} from "../tensor.js";

type Tensors = Tensor | Iterable<Tensor>;

export interface GradOptions extends BackwardOptions {
  /** The gradient of each output. Only a scalar output can do without one. */
  gradOutputs?: Tensor | readonly (Tensor | null)[];
  /** Gives null for an input that the outputs do not depend on, instead of an error. */
  allowUnused?: boolean;
}

function listOf(parameter: string, tensors: Tensors): Tensor[] {
  const list = isTensor(tensors) ? [tensors] : Array.from(tensors ?? []);
  if (list.length > 0 && list.every(isTensor)) return list;
  throw invalidArgument(parameter, "a Tensor or an array of Tensors", tensors);
}

/** The gradients of `outputs` with respect to each of `inputs`. No tensor's `grad` changes. */
export function grad(
  outputs: Tensors,
  inputs: Tensors,
  options?: GradOptions & { allowUnused?: false },
): Tensor[];
export function grad(outputs: Tensors, inputs: Tensors, options: GradOptions): (Tensor | null)[];
export function grad(outputs: Tensors, inputs: Tensors, options: GradOptions = {}): (Tensor | null)[] {
  const {
    gradOutputs = [],
    createGraph = false,
    retainGraph = createGraph,
    allowUnused = false,
  } = readOptions("grad()", options, {
    gradOutputs: checkedLater,
    ...BACKWARD_CHECKS,
    allowUnused: checkBoolean,
  });
  const [from, to] = [listOf("outputs", outputs), listOf("inputs", inputs)];
  makeRoom();
  const seeds = [gradOutputs].flat().map((seed) => optionalHandle("each of gradOutputs", seed));
  return runBackward(() =>
    addon.gradients(from.map(handleOf), to.map(handleOf), seeds, retainGraph, createGraph, allowUnused),
  ).map((handle) => (handle === null ? null : new Tensor(internal, handle)));
}
