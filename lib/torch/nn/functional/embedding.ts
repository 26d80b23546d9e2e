import { checkInteger } from "../../../support/validation/arguments.js";
import { publicOperator } from "../../dispatch/operator.js";
import { noGrad } from "../../grad-mode.js";
import { flag, integer, optional, readSettings, real, type Trailing, type Values } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";

const lookUp = publicOperator("embedding");
const renormalize = publicOperator("embedding_renorm_");

export const embeddingSettings = {
  paddingIdx: optional<number>(integer(0).check),
  maxNorm: optional<number>(real(0, 0).check),
  normType: real(2),
  scaleGradByFreq: flag(false),
};

/** The row that a `paddingIdx`, which may count from the end, stands for. */
export function paddingRow(paddingIdx: number, rows: number): number {
  checkInteger("paddingIdx", paddingIdx, -rows, rows - 1);
  return paddingIdx < 0 ? paddingIdx + rows : paddingIdx;
}

/** Shrinks, in place, each row at `indices` whose norm is above `maxNorm`. */
export function renormalizeRows(
  weight: Tensor,
  indices: Tensor,
  { maxNorm, normType }: Values<typeof embeddingSettings>,
): void {
  if (maxNorm !== null) noGrad(() => renormalize(weight.detach(), indices.contiguous(), maxNorm, normType));
}

/** The rows of `weight` at the indices in `input`. */
export function embedding(
  input: Tensor,
  weight: Tensor,
  ...args: Trailing<typeof embeddingSettings, ["paddingIdx"]>
): Tensor {
  checkTensor("the input", input);
  checkTensor("the weight", weight);
  const options = readSettings("embedding()", embeddingSettings, args);
  const { paddingIdx, scaleGradByFreq } = options;
  renormalizeRows(weight, input, options);
  const padding = paddingIdx === null ? -1 : paddingRow(paddingIdx, weight.size(0));
  return lookUp(weight, input, padding, scaleGradByFreq) as Tensor;
}
