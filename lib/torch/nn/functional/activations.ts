import { publicOperator } from "../../dispatch/operator.js";
import { flag, readSettings, real, type Settings, type Trailing, type Values } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import type { Args } from "../../types.js";

export { logSoftmax, sigmoid, softmax, tanh } from "../../generated/functions.js";

type Unary<Named = {}, Order = []> = (input: Tensor, ...args: Args<Named, Order>) => Tensor;

export const gelu = publicOperator<Unary<{ approximate?: "none" | "tanh" }>>("gelu");
export const glu = publicOperator<Unary<{ dim?: number }, ["dim"]>>("glu");
export const logsigmoid = publicOperator<Unary>("log_sigmoid");
export const prelu = publicOperator<(input: Tensor, weight: Tensor) => Tensor>("prelu");
export const softplus =
  publicOperator<Unary<{ beta?: number; threshold?: number }, ["beta", "threshold"]>>("softplus");

export const inPlace = { inplace: flag(false) };
export const leakyReluSettings = { negativeSlope: real(0.01), ...inPlace };
export const eluSettings = { alpha: real(1), ...inPlace };
export const hardtanhSettings = { minVal: real(-1), maxVal: real(1), ...inPlace };

/** The operator `name`, or `name_` when asked for `inplace`. The other settings are its parameters. */
function withInPlace<S extends Settings & typeof inPlace, Order extends (keyof S)[] = ["inplace"]>(
  name: string,
  settings: S,
): (input: Tensor, ...args: Trailing<S, Order>) => Tensor {
  const [copying, overwriting] = [publicOperator(name), publicOperator(`${name}_`)];
  return (input, ...args) => {
    const { inplace, ...rest } = readSettings(name, settings, args) as Values<typeof inPlace>;
    return (inplace ? overwriting : copying)(input, ...Object.values(rest)) as Tensor;
  };
}

export const relu = withInPlace("relu", inPlace);
export const relu6 = withInPlace("relu6", inPlace);
export const selu = withInPlace("selu", inPlace);
export const silu = withInPlace("silu", inPlace);
export const mish = withInPlace("mish", inPlace);
export const hardsigmoid = withInPlace("hardsigmoid", inPlace);
export const hardswish = withInPlace("hardswish", inPlace);
export const elu = withInPlace<typeof eluSettings, ["alpha", "inplace"]>("elu", eluSettings);
export const leakyRelu = withInPlace<typeof leakyReluSettings, ["negativeSlope", "inplace"]>(
  "leaky_relu",
  leakyReluSettings,
);
export const hardtanh = withInPlace<typeof hardtanhSettings, ["minVal", "maxVal", "inplace"]>(
  "hardtanh",
  hardtanhSettings,
);
