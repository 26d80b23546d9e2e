// The layers whose functional form is an ATen operator as it stands.

import { publicOperator } from "../../dispatch/operator.js";
import { camelCase } from "../../dispatch/signature.js";
import type { Tensor } from "../../tensor.js";
import type { Args } from "../../types.js";
import { warnIfGiven } from "../../unsupported.js";

export { cosineSimilarity } from "../../generated/functions.js";

/** One size for every dimension, or one for each. */
export type Size = number | readonly number[];

type Affine = { weight?: Tensor | null; bias?: Tensor | null; eps?: number };
type Window = { stride?: Size; padding?: Size; ceilMode?: boolean };
type Filter = { bias?: Tensor | null; stride?: Size; dilation?: Size; groups?: number };

type LayerFunction<Required extends unknown[], Named = {}, Order = []> = (
  input: Tensor,
  ...args: [...Required, ...Args<Named, Order>]
) => Tensor;

export const linear =
  publicOperator<LayerFunction<[weight: Tensor], { bias?: Tensor | null }, ["bias"]>>("linear");

type Convolution = LayerFunction<
  [weight: Tensor],
  Filter & { padding?: Size | "same" | "valid" },
  ["bias", "stride", "padding", "dilation", "groups"]
>;
export const conv1d = publicOperator<Convolution>("conv1d");
export const conv2d = publicOperator<Convolution>("conv2d");
export const conv3d = publicOperator<Convolution>("conv3d");

type TransposedConvolution = LayerFunction<
  [weight: Tensor],
  Filter & { padding?: Size; outputPadding?: Size },
  ["bias", "stride", "padding", "outputPadding", "groups", "dilation"]
>;
export const convTranspose1d = publicOperator<TransposedConvolution>("conv_transpose1d");
export const convTranspose2d = publicOperator<TransposedConvolution>("conv_transpose2d");

type MaxPool = LayerFunction<
  [kernelSize: Size],
  Window & { dilation?: Size },
  ["stride", "padding", "dilation"]
>;
export const maxPool1d = publicOperator<MaxPool>("max_pool1d");
export const maxPool2d = publicOperator<MaxPool>("max_pool2d");

type AvgPool = LayerFunction<
  [kernelSize: Size],
  Window & { countIncludePad?: boolean },
  ["stride", "padding"]
>;
export const avgPool1d = publicOperator<AvgPool>("avg_pool1d");
export const avgPool2d = publicOperator<AvgPool>("avg_pool2d");

/** Passed by name, since by position one number would be read as a list of one size. */
function adaptive(name: string): LayerFunction<[outputSize: Size]> {
  const pool = publicOperator(name);
  const owner = `${camelCase(name)}()`;
  return (input, outputSize, ...rest: unknown[]) => {
    warnIfGiven(owner, rest[0], "returnIndices or any other option");
    return [pool(input, { outputSize }) as Tensor | Tensor[]].flat()[0]!;
  };
}
export const adaptiveAvgPool1d = adaptive("adaptive_avg_pool1d");
export const adaptiveAvgPool2d = adaptive("adaptive_avg_pool2d");
export const adaptiveMaxPool1d = adaptive("adaptive_max_pool1d");
export const adaptiveMaxPool2d = adaptive("adaptive_max_pool2d");

type Shape = [normalizedShape: readonly number[]];
export const layerNorm =
  publicOperator<LayerFunction<Shape, Affine, ["weight", "bias", "eps"]>>("layer_norm");
export const rmsNorm =
  publicOperator<LayerFunction<Shape, { weight?: Tensor | null; eps?: number | null }, ["weight", "eps"]>>(
    "rms_norm",
  );

export const oneHot = publicOperator<LayerFunction<[], { numClasses?: number }, ["numClasses"]>>("one_hot");

/** `[…, C × r², H, W]` to `[…, C, H × r, W × r]`. */
export const pixelShuffle = publicOperator<LayerFunction<[upscaleFactor: number]>>("pixel_shuffle");
export const pixelUnshuffle = publicOperator<LayerFunction<[downscaleFactor: number]>>("pixel_unshuffle");

export type PaddingMode = "constant" | "reflect" | "replicate" | "circular";

/** `pad` holds the amounts before and after the last dimension, then those of the one before it, and so on. */
export const pad =
  publicOperator<
    LayerFunction<[pad: readonly number[]], { mode?: PaddingMode; value?: number }, ["mode", "value"]>
  >("pad");
