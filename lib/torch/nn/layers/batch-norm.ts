import type { Tensor } from "../../tensor.js";
import { batchNorm } from "../functional/normalization.js";
import { type NormArguments, normSettings, RunningNorm } from "./running-norm.js";

export abstract class BatchNorm extends RunningNorm {
  constructor(...args: NormArguments) {
    super(normSettings, args);
  }

  /** Gives the weight of this batch in the running statistics. */
  protected countBatch(): number {
    const batches = this.training ? this.numBatchesTracked?.add_(1) : undefined;
    return this.momentum ?? (batches ? 1 / batches.item() : 0);
  }

  protected normalize(input: Tensor, dimensions: number[]): Tensor {
    this.checkInput(input, dimensions);
    const { runningMean, runningVar, weight, bias } = this;
    const momentum = this.countBatch();
    const fromBatch = this.training || runningMean === null;
    return batchNorm(input, runningMean, runningVar, weight, bias, fromBatch, momentum, this.eps);
  }
}

export class BatchNorm1d extends BatchNorm {
  forward(input: Tensor): Tensor {
    return this.normalize(input, [2, 3]);
  }
}

export class BatchNorm2d extends BatchNorm {
  forward(input: Tensor): Tensor {
    return this.normalize(input, [4]);
  }
}

export class BatchNorm3d extends BatchNorm {
  forward(input: Tensor): Tensor {
    return this.normalize(input, [5]);
  }
}
