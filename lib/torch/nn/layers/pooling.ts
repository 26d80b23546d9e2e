import { flag, optional, type Trailing } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import * as F from "../functional/layers.js";
import { extent, sizes } from "../sizes.js";
import { Stateless } from "./stateless.js";

const window = { kernelSize: extent, stride: optional<F.Size>(sizes(1).check), padding: sizes(0) };
const maximum = { ...window, dilation: sizes(1), ceilMode: flag(false) };
const average = { ...window, ceilMode: flag(false), countIncludePad: flag(true) };
const adaptive = { outputSize: extent };

abstract class MaxPool extends Stateless<typeof maximum> {
  constructor(...args: Trailing<typeof maximum, ["kernelSize", "stride", "padding", "dilation"]>) {
    super(maximum, args);
  }

  protected pool(maxPool: typeof F.maxPool1d, input: Tensor): Tensor {
    const { kernelSize, stride, ...rest } = this.options;
    return maxPool(input, kernelSize, stride ?? kernelSize, rest);
  }
}

abstract class AvgPool extends Stateless<typeof average> {
  constructor(...args: Trailing<typeof average, ["kernelSize", "stride", "padding"]>) {
    super(average, args);
  }

  protected pool(avgPool: typeof F.avgPool1d, input: Tensor): Tensor {
    const { kernelSize, stride, ...rest } = this.options;
    return avgPool(input, kernelSize, stride ?? kernelSize, rest);
  }
}

abstract class AdaptivePool extends Stateless<typeof adaptive> {
  constructor(...args: Trailing<typeof adaptive, ["outputSize"]>) {
    super(adaptive, args);
  }
}

export class MaxPool1d extends MaxPool {
  forward(input: Tensor): Tensor {
    return this.pool(F.maxPool1d, input);
  }
}

export class MaxPool2d extends MaxPool {
  forward(input: Tensor): Tensor {
    return this.pool(F.maxPool2d, input);
  }
}

export class AvgPool1d extends AvgPool {
  forward(input: Tensor): Tensor {
    return this.pool(F.avgPool1d, input);
  }
}

export class AvgPool2d extends AvgPool {
  forward(input: Tensor): Tensor {
    return this.pool(F.avgPool2d, input);
  }
}

export class AdaptiveMaxPool1d extends AdaptivePool {
  forward(input: Tensor): Tensor {
    return F.adaptiveMaxPool1d(input, this.options.outputSize);
  }
}

export class AdaptiveMaxPool2d extends AdaptivePool {
  forward(input: Tensor): Tensor {
    return F.adaptiveMaxPool2d(input, this.options.outputSize);
  }
}

export class AdaptiveAvgPool1d extends AdaptivePool {
  forward(input: Tensor): Tensor {
    return F.adaptiveAvgPool1d(input, this.options.outputSize);
  }
}

export class AdaptiveAvgPool2d extends AdaptivePool {
  forward(input: Tensor): Tensor {
    return F.adaptiveAvgPool2d(input, this.options.outputSize);
  }
}
