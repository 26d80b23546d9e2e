import { flag, integer, factorySettings, readSettings, required, type Trailing } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { linear } from "../functional/layers.js";
import { kaimingUniform_, uniform_ } from "../init.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";

/** PyTorch's default for linear and convolutional layers: both uniform within 1/√(inputs of one unit). */
export function resetWeightAndBias(weight: Tensor, bias: Tensor | null): void {
  kaimingUniform_(weight, Math.sqrt(5));
  const fanIn = weight.shape.slice(1).reduce((count, size) => count * size);
  const bound = fanIn > 0 ? 1 / Math.sqrt(fanIn) : 0;
  if (bias) uniform_(bias, -bound, bound);
}

const features = required(integer(0, 0));
const settings = { inFeatures: features, outFeatures: features, bias: flag(true), ...factorySettings };

export class Linear extends Module {
  readonly inFeatures: number;
  readonly outFeatures: number;
  weight: Parameter;
  bias: Parameter | null;

  constructor(...args: Trailing<typeof settings, ["inFeatures", "outFeatures", "bias"]>) {
    super();
    const { inFeatures, outFeatures, bias, ...where } = readSettings("Linear", settings, args);
    this.inFeatures = inFeatures;
    this.outFeatures = outFeatures;
    this.weight = emptyParameter([outFeatures, inFeatures], where);
    this.bias = bias ? emptyParameter([outFeatures], where) : null;
    this.resetParameters();
  }

  resetParameters(): void {
    resetWeightAndBias(this.weight, this.bias);
  }

  forward(input: Tensor): Tensor {
    return linear(input, this.weight, this.bias);
  }
}
