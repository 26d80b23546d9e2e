import { checkOneOf } from "../../../validation/arguments.js";
import {
  flag,
  integer,
  oneOf,
  placement,
  readSettings,
  type Setting,
  type Trailing,
  type Values,
} from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import * as F from "../functional/layers.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";
import { checkMultiple, checkSize, perDimension, sizes } from "../sizes.js";
import { resetWeightAndBias } from "./linear.js";

const padding: Setting<F.Size | "same" | "valid"> = {
  fallback: 0,
  check: (name, value) =>
    typeof value === "string" ? checkOneOf(name, value, ["same", "valid"]) : sizes(0).check(name, value),
};
const [stride, dilation, groups, bias] = [sizes(1), sizes(1), integer(1, 1), flag(true)];
const paddingMode = oneOf("zeros", "reflect", "replicate", "circular");

const direct = { stride, padding, dilation, groups, bias, paddingMode, ...placement };
const transposed = {
  stride,
  padding: sizes(0),
  outputPadding: sizes(0),
  groups,
  bias,
  dilation,
  ...placement,
};

type Shape = [inChannels: number, outChannels: number, kernelSize: F.Size];
type ConvArguments = [...Shape, ...Trailing<typeof direct, ["stride", "padding", "dilation", "groups"]>];
type TransposedArguments = [...Shape, ...Trailing<typeof transposed, ["stride", "padding", "outputPadding"]>];

abstract class Filters extends Module {
  readonly inChannels: number;
  readonly outChannels: number;
  readonly kernelSize: number[];
  readonly stride: number[];
  readonly dilation: number[];
  readonly groups: number;
  weight: Parameter;
  bias: Parameter | null;

  constructor(dimensions: number, shape: Shape, options: Values<typeof direct> | Values<typeof transposed>) {
    super();
    [this.inChannels, this.outChannels] = shape;
    this.groups = options.groups;
    checkMultiple("inChannels", this.inChannels, "groups", this.groups);
    checkMultiple("outChannels", this.outChannels, "groups", this.groups);
    this.kernelSize = perDimension("kernelSize", checkSize("kernelSize", shape[2]), dimensions);
    this.stride = perDimension("stride", options.stride, dimensions);
    this.dilation = perDimension("dilation", options.dilation, dimensions);
    const [rows, columns] = "outputPadding" in options ? shape : [this.outChannels, this.inChannels];
    this.weight = emptyParameter([rows, columns / this.groups, ...this.kernelSize], options);
    this.bias = options.bias ? emptyParameter([this.outChannels], options) : null;
    this.resetParameters();
  }

  resetParameters(): void {
    resetWeightAndBias(this.weight, this.bias);
  }
}

abstract class Conv extends Filters {
  readonly padding: number[] | "same" | "valid";
  readonly paddingMode: typeof paddingMode.fallback;

  constructor(dimensions: number, [inChannels, outChannels, kernelSize, ...args]: ConvArguments) {
    const options = readSettings(new.target.name, direct, args);
    super(dimensions, [inChannels, outChannels, kernelSize], options);
    const { padding } = options;
    if (padding === "same" && this.stride.some((step) => step !== 1)) {
      throw new RangeError(`Padding "same" needs a stride of 1. Give the padding as a number instead.`);
    }
    this.padding = typeof padding === "string" ? padding : perDimension("padding", padding, dimensions);
    this.paddingMode = options.paddingMode;
  }

  protected convolve(convolution: typeof F.conv1d, input: Tensor): Tensor {
    const { weight, bias, stride, padding, paddingMode, dilation, groups } = this;
    if (paddingMode === "zeros" || padding === "valid") {
      return convolution(input, weight, bias, stride, padding, dilation, groups);
    }
    const margins = this.kernelSize.map((size, dim) => {
      const total = padding === "same" ? dilation[dim]! * (size - 1) : 2 * padding[dim]!;
      return [Math.floor(total / 2), Math.ceil(total / 2)];
    });
    const padded = F.pad(input, margins.reverse().flat(), paddingMode);
    return convolution(padded, weight, bias, stride, 0, dilation, groups);
  }
}

abstract class ConvTranspose extends Filters {
  readonly padding: number[];
  readonly outputPadding: number[];

  constructor(dimensions: number, [inChannels, outChannels, kernelSize, ...args]: TransposedArguments) {
    const options = readSettings(new.target.name, transposed, args);
    super(dimensions, [inChannels, outChannels, kernelSize], options);
    this.padding = perDimension("padding", options.padding, dimensions);
    this.outputPadding = perDimension("outputPadding", options.outputPadding, dimensions);
  }

  protected convolve(convolution: typeof F.convTranspose1d, input: Tensor): Tensor {
    const { weight, bias, stride, padding, outputPadding, groups, dilation } = this;
    return convolution(input, weight, bias, stride, padding, outputPadding, groups, dilation);
  }
}

export class Conv1d extends Conv {
  constructor(...args: ConvArguments) {
    super(1, args);
  }

  forward(input: Tensor): Tensor {
    return this.convolve(F.conv1d, input);
  }
}

export class Conv2d extends Conv {
  constructor(...args: ConvArguments) {
    super(2, args);
  }

  forward(input: Tensor): Tensor {
    return this.convolve(F.conv2d, input);
  }
}

export class Conv3d extends Conv {
  constructor(...args: ConvArguments) {
    super(3, args);
  }

  forward(input: Tensor): Tensor {
    return this.convolve(F.conv3d, input);
  }
}

export class ConvTranspose1d extends ConvTranspose {
  constructor(...args: TransposedArguments) {
    super(1, args);
  }

  forward(input: Tensor): Tensor {
    return this.convolve(F.convTranspose1d, input);
  }
}

export class ConvTranspose2d extends ConvTranspose {
  constructor(...args: TransposedArguments) {
    super(2, args);
  }

  forward(input: Tensor): Tensor {
    return this.convolve(F.convTranspose2d, input);
  }
}
