import { count, integer, type Trailing } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { interpolate, interpolateSettings } from "../functional/interpolate.js";
import { pixelShuffle, pixelUnshuffle } from "../functional/layers.js";
import { Module } from "../module.js";
import { Stateless } from "./stateless.js";

export class Identity extends Module {
  forward(input: Tensor): Tensor {
    return input;
  }
}

const flatten = { startDim: integer(1), endDim: integer(-1) };

export class Flatten extends Stateless<typeof flatten> {
  constructor(...args: Trailing<typeof flatten, ["startDim", "endDim"]>) {
    super(flatten, args);
  }

  forward(input: Tensor): Tensor {
    return input.flatten(this.options.startDim, this.options.endDim);
  }
}

export class Unflatten extends Module {
  constructor(
    readonly dim: number,
    readonly unflattenedSize: readonly number[],
  ) {
    super();
  }

  forward(input: Tensor): Tensor {
    return input.unflatten(this.dim, this.unflattenedSize);
  }
}

export class Upsample extends Stateless<typeof interpolateSettings> {
  constructor(...args: Trailing<typeof interpolateSettings, ["size"]>) {
    super(interpolateSettings, args);
  }

  forward(input: Tensor): Tensor {
    return interpolate(input, this.options);
  }
}

const upscale = { upscaleFactor: count };

export class PixelShuffle extends Stateless<typeof upscale> {
  constructor(...args: Trailing<typeof upscale, ["upscaleFactor"]>) {
    super(upscale, args);
  }

  forward(input: Tensor): Tensor {
    return pixelShuffle(input, this.options.upscaleFactor);
  }
}

const downscale = { downscaleFactor: count };

export class PixelUnshuffle extends Stateless<typeof downscale> {
  constructor(...args: Trailing<typeof downscale, ["downscaleFactor"]>) {
    super(downscale, args);
  }

  forward(input: Tensor): Tensor {
    return pixelUnshuffle(input, this.options.downscaleFactor);
  }
}
