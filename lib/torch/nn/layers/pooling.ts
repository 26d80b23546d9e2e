import { flag, optional, type Settings, type Trailing } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import * as F from "../functional/layers.js";
import { Module } from "../module.js";
import { checkSize, sizes } from "../sizes.js";
import { Stateless } from "./stateless.js";

const window = { stride: optional<F.Size>(sizes(1).check), padding: sizes(0) };
const maximum = { ...window, dilation: sizes(1), ceilMode: flag(false) };
const average = { ...window, ceilMode: flag(false), countIncludePad: flag(true) };

abstract class Pool<S extends Settings & typeof window> extends Stateless<S> {
  readonly kernelSize: F.Size;

  constructor(settings: S, kernelSize: F.Size, args: unknown[]) {
    super(settings, args);
    this.kernelSize = checkSize("kernelSize", kernelSize);
  }

  /** The stride is the kernel's size unless it was given. */
  protected get window() {
    return { ...this.options, stride: this.options.stride ?? this.kernelSize };
  }
}

abstract class MaxPool extends Pool<typeof maximum> {
  constructor(kernelSize: F.Size, ...args: Trailing<typeof maximum, ["stride", "padding", "dilation"]>) {
    super(maximum, kernelSize, args);
  }
}

abstract class AvgPool extends Pool<typeof average> {
  constructor(kernelSize: F.Size, ...args: Trailing<typeof average, ["stride", "padding"]>) {
    super(average, kernelSize, args);
  }
}

abstract class AdaptivePool extends Module {
  readonly outputSize: F.Size;

  constructor(outputSize: F.Size) {
    super();
    this.outputSize = checkSize("outputSize", outputSize);
  }
}

export class MaxPool1d extends MaxPool {
  forward(input: Tensor): Tensor {
    return F.maxPool1d(input, this.kernelSize, this.window);
  }
}

export class MaxPool2d extends MaxPool {
  forward(input: Tensor): Tensor {
    return F.maxPool2d(input, this.kernelSize, this.window);
  }
}

export class AvgPool1d extends AvgPool {
  forward(input: Tensor): Tensor {
    return F.avgPool1d(input, this.kernelSize, this.window);
  }
}

export class AvgPool2d extends AvgPool {
  forward(input: Tensor): Tensor {
    return F.avgPool2d(input, this.kernelSize, this.window);
  }
}

export class AdaptiveMaxPool1d extends AdaptivePool {
  forward(input: Tensor): Tensor {
    return F.adaptiveMaxPool1d(input, this.outputSize);
  }
}

export class AdaptiveMaxPool2d extends AdaptivePool {
  forward(input: Tensor): Tensor {
    return F.adaptiveMaxPool2d(input, this.outputSize);
  }
}

export class AdaptiveAvgPool1d extends AdaptivePool {
  forward(input: Tensor): Tensor {
    return F.adaptiveAvgPool1d(input, this.outputSize);
  }
}

export class AdaptiveAvgPool2d extends AdaptivePool {
  forward(input: Tensor): Tensor {
    return F.adaptiveAvgPool2d(input, this.outputSize);
  }
}
