import { checkInteger } from "../../../support/validation/arguments.js";
import { publicOperator } from "../../dispatch/operator.js";
import { vectorNorm } from "../../generated/linalg.js";
import { flag, integer, optionalTensor, readSettings, real, type Trailing } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";

const aten = {
  batchNorm: publicOperator("batch_norm"),
  groupNorm: publicOperator("group_norm"),
  instanceNorm: publicOperator("instance_norm"),
};

const affine = { weight: optionalTensor, bias: optionalTensor };
const batch = { ...affine, training: flag(false), momentum: real(0.1), eps: real(1e-5, 0) };

/** In training, updates `runningMean` and `runningVar` in place. */
export function batchNorm(
  input: Tensor,
  runningMean: Tensor | null,
  runningVar: Tensor | null,
  ...args: Trailing<typeof batch, ["weight", "bias", "training", "momentum", "eps"]>
): Tensor {
  checkTensor("the input", input);
  const { weight, bias, training, momentum, eps } = readSettings("batchNorm()", batch, args);
  const { shape } = input;
  if (training && shape.every((size, dim) => dim === 1 || size === 1)) {
    throw new RangeError(
      `Batch normalization trains on more than one value a channel, but the input has shape ` +
        `[${shape.join(", ")}]. Call eval() on the model, or give the loader { dropLast: true }.`,
    );
  }
  return aten.batchNorm(
    input,
    weight,
    bias,
    runningMean,
    runningVar,
    training,
    momentum,
    eps,
    true,
  ) as Tensor;
}

const instance = {
  runningMean: optionalTensor,
  runningVar: optionalTensor,
  ...affine,
  useInputStats: flag(true),
  momentum: real(0.1),
  eps: real(1e-5, 0),
};
type InstanceOrder = ["runningMean", "runningVar", "weight", "bias", "useInputStats", "momentum", "eps"];

/** Normalizes each channel of each sample by itself. */
export function instanceNorm(input: Tensor, ...args: Trailing<typeof instance, InstanceOrder>): Tensor {
  checkTensor("the input", input);
  const options = readSettings("instanceNorm()", instance, args);
  const { shape } = input;
  if (shape.length < 2 || (options.useInputStats && shape.slice(2).every((size) => size === 1))) {
    throw new RangeError(
      `Instance normalization takes [N, C, …] with more than one value a channel, ` +
        `but the input has shape [${shape.join(", ")}].`,
    );
  }
  return aten.instanceNorm(input, { ...options, cudnnEnabled: true }) as Tensor;
}

const group = { ...affine, eps: real(1e-5, 0) };

export function groupNorm(
  input: Tensor,
  numGroups: number,
  ...args: Trailing<typeof group, ["weight", "bias", "eps"]>
): Tensor {
  checkInteger("numGroups", numGroups, 1);
  return aten.groupNorm(input, numGroups, readSettings("groupNorm()", group, args)) as Tensor;
}

const unit = { p: real(2), dim: integer(1), eps: real(1e-12, 0) };

/** Scales each slice along `dim` to a `p`-norm of 1. */
export function normalize(input: Tensor, ...args: Trailing<typeof unit, ["p", "dim", "eps"]>): Tensor {
  const { p, dim, eps } = readSettings("normalize()", unit, args);
  const norms = vectorNorm(input, p, dim, true);
  return input.div(norms.clampMin(eps));
}
