import { checkOneOf } from "../../../support/validation/arguments.js";
import { ones, zeros } from "../../generated/functions.js";
import { count, flag, optional, factorySettings, readSettings, real, type Trailing } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";
import { ones_, zeros_ } from "../init.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";

export const normSettings = {
  numFeatures: count,
  eps: real(1e-5, 0),
  momentum: optional(real(0, 0, 1).check, 0.1),
  affine: flag(true),
  trackRunningStats: flag(true),
  ...factorySettings,
};

export type NormArguments = Trailing<typeof normSettings, ["numFeatures", "eps", "momentum"]>;

/** What batch and instance normalization share: a scale, a shift and running statistics for each channel. */
export abstract class RunningNorm extends Module {
  readonly numFeatures: number;
  eps: number;
  /** With `null`, a batch norm keeps the plain average of all batches. */
  momentum: number | null;
  weight: Parameter | null;
  bias: Parameter | null;
  runningMean: Tensor | null = null;
  runningVar: Tensor | null = null;
  numBatchesTracked: Tensor | null = null;

  constructor(settings: typeof normSettings, args: NormArguments) {
    super();
    const { numFeatures, eps, momentum, affine, trackRunningStats, ...where } = readSettings(
      new.target.name,
      settings,
      args,
    );
    this.numFeatures = numFeatures;
    this.eps = eps;
    this.momentum = momentum;
    this.weight = affine ? ones_(emptyParameter([numFeatures], where)) : null;
    this.bias = affine ? zeros_(emptyParameter([numFeatures], where)) : null;
    if (!trackRunningStats) return;
    this.registerBuffer("runningMean", zeros([numFeatures], where));
    this.registerBuffer("runningVar", ones([numFeatures], where));
    this.registerBuffer("numBatchesTracked", zeros([], { ...where, dtype: "int64" }));
  }

  resetRunningStats(): void {
    this.runningMean?.zero_();
    this.runningVar?.fill_(1);
    this.numBatchesTracked?.zero_();
  }

  resetParameters(): void {
    this.resetRunningStats();
    if (this.weight) ones_(this.weight);
    if (this.bias) zeros_(this.bias);
  }

  protected checkInput(input: Tensor, dimensions: number[]): void {
    checkTensor("the input", input);
    checkOneOf(`the number of dimensions of the input to ${this.constructor.name}`, input.ndim, dimensions);
  }
}
