import { count, flag, optional, factorySettings, readSettings, real, type Trailing } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { layerNorm, rmsNorm } from "../functional/layers.js";
import { groupNorm } from "../functional/normalization.js";
import { ones_, zeros_ } from "../init.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";
import { checkMultiple, extent } from "../sizes.js";

const eps = real(1e-5, 0);

abstract class Normalization extends Module {
  weight: Parameter | null = null;
  bias: Parameter | null = null;

  resetParameters(): void {
    if (this.weight) ones_(this.weight);
    if (this.bias) zeros_(this.bias);
  }
}

const layer = {
  normalizedShape: extent,
  eps,
  elementwiseAffine: flag(true),
  bias: flag(true),
  ...factorySettings,
};

export class LayerNorm extends Normalization {
  readonly normalizedShape: number[];
  eps: number;

  constructor(...args: Trailing<typeof layer, ["normalizedShape", "eps"]>) {
    super();
    const options = readSettings("LayerNorm", layer, args);
    this.normalizedShape = [options.normalizedShape].flat();
    this.eps = options.eps;
    if (options.elementwiseAffine) this.weight = emptyParameter(this.normalizedShape, options);
    if (options.elementwiseAffine && options.bias) this.bias = emptyParameter(this.normalizedShape, options);
    this.resetParameters();
  }

  forward(input: Tensor): Tensor {
    return layerNorm(input, this.normalizedShape, this.weight, this.bias, this.eps);
  }
}

const rms = {
  normalizedShape: extent,
  eps: optional<number>(eps.check),
  elementwiseAffine: flag(true),
  ...factorySettings,
};

export class RMSNorm extends Normalization {
  readonly normalizedShape: number[];
  /** `null` stands for the precision of the input's dtype. */
  eps: number | null;

  constructor(...args: Trailing<typeof rms, ["normalizedShape", "eps"]>) {
    super();
    const options = readSettings("RMSNorm", rms, args);
    this.normalizedShape = [options.normalizedShape].flat();
    this.eps = options.eps;
    if (options.elementwiseAffine) this.weight = emptyParameter(this.normalizedShape, options);
    this.resetParameters();
  }

  forward(input: Tensor): Tensor {
    return rmsNorm(input, this.normalizedShape, this.weight, this.eps);
  }
}

const group = { numGroups: count, numChannels: count, eps, affine: flag(true), ...factorySettings };

export class GroupNorm extends Normalization {
  readonly numGroups: number;
  readonly numChannels: number;
  eps: number;

  constructor(...args: Trailing<typeof group, ["numGroups", "numChannels", "eps"]>) {
    super();
    const { numGroups, numChannels, ...options } = readSettings("GroupNorm", group, args);
    checkMultiple("numChannels", numChannels, "numGroups", numGroups);
    this.numGroups = numGroups;
    this.numChannels = numChannels;
    this.eps = options.eps;
    if (options.affine) this.weight = emptyParameter([numChannels], options);
    if (options.affine) this.bias = emptyParameter([numChannels], options);
    this.resetParameters();
  }

  forward(input: Tensor): Tensor {
    return groupNorm(input, this.numGroups, this.weight, this.bias, this.eps);
  }
}
