import { checkOneOf } from "../../../support/validation/arguments.js";
import {
  count,
  flag,
  integer,
  oneOf,
  factorySettings,
  readSettings,
  type Setting,
  type Trailing,
  type Values,
} from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import * as F from "../functional/layers.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";
import { checkMultiple, extent, perDimension, sizes } from "../sizes.js";
import { resetWeightAndBias } from "./linear.js";

const padding: Setting<F.Size | "same" | "valid"> = {
  fallback: 0,
  check: (name, value) =>
    typeof value === "string" ? checkOneOf(name, value, ["same", "valid"]) : sizes(0).check(name, value),
};
const [stride, dilation, groups, bias] = [sizes(1), sizes(1), integer(1, 1), flag(true)];
const paddingMode = oneOf("zeros", "reflect", "replicate", "circular");

const shape = { inChannels: count, outChannels: count, kernelSize: extent };
const direct = { ...shape, stride, padding, dilation, groups, bias, paddingMode, ...factorySettings };
const transposed = {
  ...shape,
  stride,
  padding: sizes(0),
  outputPadding: sizes(0),
  groups,
  bias,
  dilation,
  ...factorySettings,
};

type First = ["inChannels", "outChannels", "kernelSize", "stride", "padding"];
type ConvArguments = Trailing<typeof direct, [...First, "dilation", "groups"]>;
type TransposedArguments = Trailing<typeof transposed, [...First, "outputPadding"]>;

abstract class Filters extends Module {
  readonly inChannels: number;
  readonly outChannels: number;
  readonly kernelSize: number[];
  readonly stride: number[];
  readonly dilation: number[];
  readonly groups: number;
  weight: Parameter;
  bias: Parameter | null;

  constructor(dimensions: number, options: Values<typeof direct> | Values<typeof transposed>) {
    super();
    const { inChannels, outChannels } = options;
    this.inChannels = inChannels;
    this.outChannels = outChannels;
    this.groups = options.groups;
    checkMultiple("inChannels", this.inChannels, "groups", this.groups);
    checkMultiple("outChannels", this.outChannels, "groups", this.groups);
    this.kernelSize = perDimension("kernelSize", options.kernelSize, dimensions);
    this.stride = perDimension("stride", options.stride, dimensions);
    this.dilation = perDimension("dilation", options.dilation, dimensions);
    const [rows, columns] =
      "outputPadding" in options ? [inChannels, outChannels] : [outChannels, inChannels];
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

  constructor(dimensions: number, args: ConvArguments) {
    const options = readSettings(new.target.name, direct, args);
    super(dimensions, options);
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

  constructor(dimensions: number, args: TransposedArguments) {
    const options = readSettings(new.target.name, transposed, args);
    super(dimensions, options);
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
