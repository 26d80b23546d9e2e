import { checkInteger } from "../../../validation/arguments.js";
import { flag, placement, readSettings, type Trailing } from "../../settings.js";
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

const settings = { bias: flag(true), ...placement };

export class Linear extends Module {
  weight: Parameter;
  bias: Parameter | null;

  constructor(
    readonly inFeatures: number,
    readonly outFeatures: number,
    ...args: Trailing<typeof settings, ["bias"]>
  ) {
    super();
    checkInteger("inFeatures", inFeatures, 0);
    checkInteger("outFeatures", outFeatures, 0);
    const options = readSettings("Linear", settings, args);
    this.weight = emptyParameter([outFeatures, inFeatures], options);
    this.bias = options.bias ? emptyParameter([outFeatures], options) : null;
    this.resetParameters();
  }

  resetParameters(): void {
    resetWeightAndBias(this.weight, this.bias);
  }

  forward(input: Tensor): Tensor {
    return linear(input, this.weight, this.bias);
  }
}
