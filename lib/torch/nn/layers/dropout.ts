import { flag, readSettings, real, type Trailing } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { dropout, dropout2d } from "../functional/dropout.js";
import { Module } from "../module.js";

const settings = { p: real(0.5, 0, 1), inplace: flag(false) };

abstract class Dropping extends Module {
  p: number;
  readonly inplace: boolean;

  constructor(...args: Trailing<typeof settings, ["p", "inplace"]>) {
    super();
    ({ p: this.p, inplace: this.inplace } = readSettings(new.target.name, settings, args));
  }
}

export class Dropout extends Dropping {
  forward(input: Tensor): Tensor {
    return dropout(input, this.p, this.training, this.inplace);
  }
}

/** Zeroes whole channels of a batch `[N, C, ...]`. */
export class Dropout2d extends Dropping {
  forward(input: Tensor): Tensor {
    return dropout2d(input, this.p, this.training, this.inplace);
  }
}
