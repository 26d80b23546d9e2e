import { checkOneOf } from "../../../support/validation/arguments.js";
import { type Operator, publicOperator } from "../../dispatch/operator.js";
import { flag, oneOf, optional, readSettings, real, type Trailing } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";
import { oneOrMany, perDimension, sizes } from "../sizes.js";
import type { Size } from "./layers.js";

/** For each mode, its operators by the number of spatial dimensions. */
const resizers = {
  nearest: { 1: "nearest1d", 2: "nearest2d", 3: "nearest3d" },
  linear: { 1: "linear1d" },
  bilinear: { 2: "bilinear2d" },
  bicubic: { 2: "bicubic2d" },
  trilinear: { 3: "trilinear3d" },
};
const operators = new Map(
  Object.values(resizers)
    .flatMap((byDimensions) => Object.values(byDimensions))
    .map((name) => [name, publicOperator<Operator>(`upsample_${name}`)]),
);
const antialiased: Record<string, Operator> = {
  bilinear: publicOperator("_upsample_bilinear2d_aa"),
  bicubic: publicOperator("_upsample_bicubic2d_aa"),
};

export const interpolateSettings = {
  size: optional<Size>(sizes(1).check),
  scaleFactor: optional<Size>(oneOrMany(real(1, Number.MIN_VALUE)).check),
  mode: oneOf("nearest", "linear", "bilinear", "bicubic", "trilinear"),
  alignCorners: flag(false),
  antialias: flag(false),
};

/** Resizes the dimensions after `[N, C]`, to `size` or by `scaleFactor`. */
export function interpolate(input: Tensor, ...args: Trailing<typeof interpolateSettings, ["size"]>): Tensor {
  checkTensor("the input", input);
  const { size, scaleFactor, mode, alignCorners, antialias } = readSettings(
    "interpolate()",
    interpolateSettings,
    args,
  );
  if ((size === null) === (scaleFactor === null)) throw new TypeError("Give either size or scaleFactor.");
  const names: Record<number, string> = resizers[mode];
  const dimensions = input.ndim - 2;
  const accepted = Object.keys(names).map((count) => Number(count) + 2);
  checkOneOf(`the input's number of dimensions in mode "${mode}"`, input.ndim, accepted);
  if (antialias) checkOneOf("the mode, with antialias,", mode, Object.keys(antialiased));

  const resize = antialias ? antialiased[mode] : operators.get(names[dimensions]!);
  return resize!(input, {
    outputSize: size === null ? null : perDimension("size", size, dimensions),
    scaleFactors: scaleFactor === null ? null : perDimension("scaleFactor", scaleFactor, dimensions),
    alignCorners: mode === "nearest" ? undefined : alignCorners,
  }) as Tensor;
}
