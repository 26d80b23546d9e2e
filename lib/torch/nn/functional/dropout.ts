import { publicOperator } from "../../dispatch/operator.js";
import { flag, readSettings, real, type Trailing } from "../../settings.js";
import type { Tensor } from "../../tensor.js";

const settings = { p: real(0.5, 0, 1), training: flag(true), inplace: flag(false) };

type Dropout = (input: Tensor, ...args: Trailing<typeof settings, ["p", "training", "inplace"]>) => Tensor;

function dropping(owner: string, name: string): Dropout {
  const [copying, overwriting] = [publicOperator(name), publicOperator(`${name}_`)];
  return (input, ...args) => {
    const { p, training, inplace } = readSettings(owner, settings, args);
    return (inplace ? overwriting : copying)(input, p, training) as Tensor;
  };
}

export const dropout = dropping("dropout()", "dropout");

/** Zeroes whole channels of a batch `[N, C, ...]`. */
export const dropout2d = dropping("dropout2d()", "feature_dropout");
