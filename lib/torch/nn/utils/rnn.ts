// Sequences of different lengths, for the recurrent layers.

import { checkInteger, invalidArgument } from "../../../support/validation/arguments.js";
import { operator } from "../../dispatch/operator.js";
import { tensor } from "../../from-js.js";
import { flag, integer, oneOf, optional, readSettings, real, type Trailing } from "../../settings.js";
import { checkTensor, isTensor, type Tensor } from "../../tensor.js";

const aten = {
  pack: operator("_pack_padded_sequence"),
  unpack: operator("_pad_packed_sequence"),
  pad: operator("pad_sequence"),
};

/** The steps of several sequences with no padding. `packPaddedSequence()` makes one. */
export class PackedSequence {
  constructor(
    readonly data: Tensor,
    /** How many sequences are still going at each step. */
    readonly batchSizes: Tensor,
    readonly sortedIndices: Tensor | null = null,
    readonly unsortedIndices: Tensor | null = null,
  ) {
    checkTensor("data", data);
    checkTensor("batchSizes", batchSizes);
    // libtorch trusts these, and reads past the data if they are wrong.
    const sizes = batchSizes.flatten().toArray<number[]>();
    const falling = sizes.every((size, step) => size > 0 && size <= (sizes[step - 1] ?? size));
    if (sizes.length === 0 || !falling || sizes.reduce((a, b) => a + b) !== data.shape[0]) {
      throw invalidArgument(
        "batchSizes",
        "positive, never rising, and as many in all as data has rows",
        sizes,
      );
    }
  }
}

const batchFirst = flag(false);
const packing = { batchFirst, enforceSorted: flag(true) };

export function packPaddedSequence(
  input: Tensor,
  lengths: Tensor | readonly number[],
  ...args: Trailing<typeof packing, ["batchFirst"]>
): PackedSequence {
  checkTensor("the input", input);
  const { batchFirst, enforceSorted } = readSettings("packPaddedSequence()", packing, args);
  const steps = batchFirst ? input.transpose(0, 1) : input;
  const given = (isTensor(lengths) ? lengths : tensor(lengths)).to("cpu", "int64");
  if (given.ndim !== 1 || given.size(0) !== steps.size(1)) {
    throw invalidArgument("lengths", `one for each of the ${steps.size(1)} sequences`, given.toArray());
  }
  for (const length of given.toArray<number[]>()) checkInteger("each length", length, 1, steps.size(0));
  if (enforceSorted) return new PackedSequence(...(aten.pack(steps, given, false) as [Tensor, Tensor]));

  const { values, indices } = given.sort({ descending: true });
  const order = indices.to(input.device);
  const [data, batchSizes] = aten.pack(steps.indexSelect(1, order), values, false) as [Tensor, Tensor];
  return new PackedSequence(data, batchSizes, order, order.argsort());
}

const unpacking = { batchFirst, paddingValue: real(0), totalLength: optional<number>(integer(1, 1).check) };

export function padPackedSequence(
  sequence: PackedSequence,
  ...args: Trailing<typeof unpacking, ["batchFirst"]>
): [padded: Tensor, lengths: Tensor] {
  if (!(sequence instanceof PackedSequence)) throw invalidArgument("sequence", "a PackedSequence", sequence);
  const { batchFirst, paddingValue, totalLength } = readSettings("padPackedSequence()", unpacking, args);
  const { data, batchSizes, unsortedIndices: order } = sequence;
  const length = totalLength ?? batchSizes.size(0);
  const [padded, lengths] = aten.unpack(data, batchSizes, batchFirst, paddingValue, length) as [
    Tensor,
    Tensor,
  ];
  if (order === null) return [padded, lengths];
  return [padded.indexSelect(batchFirst ? 0 : 1, order), lengths.indexSelect(0, order.cpu())];
}

const padding = { batchFirst, paddingValue: real(0), paddingSide: oneOf("right", "left") };

/** Stacks sequences, padded to the longest. */
export function padSequence(
  sequences: readonly Tensor[],
  ...args: Trailing<typeof padding, ["batchFirst", "paddingValue"]>
): Tensor {
  return aten.pad(sequences, readSettings("padSequence()", padding, args)) as Tensor;
}
