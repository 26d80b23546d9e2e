import { flag } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { instanceNorm } from "../functional/normalization.js";
import { type NormArguments, normSettings, RunningNorm } from "./running-norm.js";

const settings = { ...normSettings, affine: flag(false), trackRunningStats: flag(false) };

abstract class InstanceNorm extends RunningNorm {
  constructor(...args: NormArguments) {
    super(settings, args);
  }

  /** `dimensions` is that of a batch. An input with one fewer is a single sample. */
  protected normalize(input: Tensor, dimensions: number): Tensor {
    this.checkInput(input, [dimensions - 1, dimensions]);
    if (input.ndim < dimensions) return this.normalize(input.unsqueeze(0), dimensions).squeeze(0);
    const { runningMean, runningVar, weight, bias, momentum, eps } = this;
    const useInputStats = this.training || runningMean === null;
    return instanceNorm(input, runningMean, runningVar, weight, bias, useInputStats, momentum ?? 0, eps);
  }
}

export class InstanceNorm1d extends InstanceNorm {
  forward(input: Tensor): Tensor {
    return this.normalize(input, 3);
  }
}

export class InstanceNorm2d extends InstanceNorm {
  forward(input: Tensor): Tensor {
    return this.normalize(input, 4);
  }
}

export class InstanceNorm3d extends InstanceNorm {
  forward(input: Tensor): Tensor {
    return this.normalize(input, 5);
  }
}
