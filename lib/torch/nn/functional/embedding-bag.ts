import { checkOneOf, invalidArgument } from "../../../support/validation/arguments.js";
import { publicOperator } from "../../dispatch/operator.js";
import { arange } from "../../generated/functions.js";
import { flag, oneOf, optionalTensor, readSettings, type Trailing } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";
import { checkShape } from "../sizes.js";
import { embeddingSettings, paddingRow, renormalizeRows } from "./embedding.js";

const lookUpBags = publicOperator("embedding_bag");
const MODE_CODES = { sum: 0, mean: 1, max: 2 };

const { paddingIdx: paddingSetting, ...rowSettings } = embeddingSettings;
export const bagSettings = {
  ...rowSettings,
  mode: oneOf("mean", "sum", "max"),
  includeLastOffset: flag(false),
  paddingIdx: paddingSetting,
};
const settings = { offsets: optionalTensor, ...bagSettings, perSampleWeights: optionalTensor };

function checkIndices(name: string, indices: Tensor): void {
  checkOneOf(`the dtype of ${name}`, indices.dtype, ["int64", "int32"]);
}

/** libtorch looks only at the first and the last, and goes outside its tensors if those between are wrong. */
function checkOffsets(offsets: Tensor, length: number, includeLastOffset: boolean): void {
  checkShape("offsets", offsets, [null]);
  checkIndices("offsets", offsets);
  if (offsets.numel() === 0 && length === 0 && !includeLastOffset) return;
  const last = offsets.numel() > 0 && offsets.get(0).item() === 0 ? offsets.get(-1).item() : NaN;
  const endsWell = includeLastOffset ? last === length : last <= length;
  if (endsWell && offsets.get("1:").ge(offsets.get(":-1")).all().item()) return;
  const end = `${includeLastOffset ? "end at" : "go no further than"} the input's length, ${length}`;
  throw new RangeError(`The offsets must start at 0, never fall, and ${end}.`);
}

/** Where each bag starts in the flattened `input`. */
function startsOf(input: Tensor, offsets: Tensor | null, includeLastOffset: boolean): Tensor {
  if (input.ndim === 2 && offsets === null)
    return arange(input.size(0), { dtype: input.dtype, device: input.device }).mul(input.size(1));
  if (input.ndim !== 1 || offsets === null) {
    const forms = "[bags, indices] with no offsets, or [indices] with offsets";
    throw invalidArgument("the shape of the input", forms, input.shape, RangeError);
  }
  checkOffsets(offsets, input.numel(), includeLastOffset);
  return offsets;
}

/** The mean, sum or maximum of each bag of `weight`'s rows. A bag is a row of `input`, or starts at one of `offsets`. */
export function embeddingBag(
  input: Tensor,
  weight: Tensor,
  ...args: Trailing<typeof settings, ["offsets"]>
): Tensor {
  checkTensor("the input", input);
  checkIndices("the input", input);
  checkShape("the weight", weight, [null, null]);
  const options = readSettings("embeddingBag()", settings, args);
  const { mode, perSampleWeights, scaleGradByFreq, paddingIdx } = options;
  if (mode === "max" && scaleGradByFreq)
    throw new TypeError('scaleGradByFreq needs the mode "mean" or "sum".');
  if (perSampleWeights && mode !== "sum") throw new TypeError('perSampleWeights needs the mode "sum".');
  if (perSampleWeights) checkShape("perSampleWeights", perSampleWeights, input.shape);
  const starts = startsOf(input, options.offsets, options.includeLastOffset);

  renormalizeRows(weight, input, options);
  const [bags] = lookUpBags(weight, input.reshape(-1), starts, {
    scaleGradByFreq,
    mode: MODE_CODES[mode],
    sparse: false,
    perSampleWeights: perSampleWeights?.reshape(-1) ?? null,
    includeLastOffset: options.includeLastOffset && input.ndim === 1,
    paddingIdx: paddingIdx === null ? null : paddingRow(paddingIdx, weight.size(0)),
  }) as Tensor[];
  return bags!;
}
