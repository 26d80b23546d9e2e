// Connectionist temporal classification: the loss of a sequence whose alignment with the input is unknown.

import { checkInteger, checkOneOf, invalidArgument } from "../../../support/validation/arguments.js";
import { publicOperator } from "../../dispatch/operator.js";
import { tensor } from "../../from-js.js";
import { arange } from "../../generated/functions.js";
import { readSettings } from "../../settings.js";
import { checkTensor, isTensor, type Tensor } from "../../tensor.js";
import { type LossOptions, lossSettings, reductionCodes } from "./losses.js";

const ctc = publicOperator("ctc_loss");

/** One for each sample. */
export type Lengths = Tensor | readonly number[] | number;

function lengthsOf(name: string, given: Lengths, samples: number, most: number): number[] {
  const lengths = [isTensor(given) ? given.toArray() : given].flat() as number[];
  if (lengths.length !== samples) throw invalidArgument(name, `${samples} lengths`, lengths, RangeError);
  for (const length of lengths) checkInteger(`each of ${name}`, length, 0, most);
  return lengths;
}

/** libtorch uses a label as an index without looking at it. Padding may hold anything. */
function checkLabels(targets: Tensor, lengths: number[], classes: number, blank: number): void {
  let labels = targets;
  if (targets.ndim === 2) {
    const where = { dtype: "int64", device: targets.device } as const;
    labels = targets.maskedSelect(arange(targets.size(1), where).lt(tensor(lengths, where).unsqueeze(1)));
  }
  const wrong = labels.maskedSelect(labels.lt(0).logicalOr(labels.ge(classes)).logicalOr(labels.eq(blank)));
  if (wrong.numel() === 0) return;
  const expected = `from 0 to ${classes - 1}, and not the blank (${blank})`;
  throw invalidArgument("each label in targets", expected, wrong.get(0).double().item(), RangeError);
}

/**
 * `logProbs` is `[T, N, C]`, or `[T, C]` for one sample. `targets` is `[N, S]` with padding, or all the samples'
 * labels end to end.
 */
export function ctcLoss(
  logProbs: Tensor,
  targets: Tensor,
  inputLengths: Lengths,
  targetLengths: Lengths,
  options?: LossOptions<"ctc">,
): Tensor {
  checkTensor("logProbs", logProbs);
  checkTensor("targets", targets);
  checkOneOf("the number of dimensions of logProbs", logProbs.ndim, [2, 3]);
  checkOneOf("the number of dimensions of targets", targets.ndim, [1, 2]);
  checkOneOf("the dtype of targets", targets.dtype, ["int64", "int32"]);
  const { blank, reduction, zeroInfinity } = readSettings("ctcLoss()", lossSettings.ctc, [options]);
  const [samples, classes] = [logProbs.ndim === 3 ? logProbs.size(1) : 1, logProbs.size(-1)];
  checkInteger("blank", blank, 0, classes - 1);
  if (targets.ndim === 2 && targets.size(0) !== samples)
    throw invalidArgument("the shape of targets", `[ ${samples}, any ]`, targets.shape, RangeError);
  const steps = lengthsOf("inputLengths", inputLengths, samples, logProbs.size(0));
  const counts = lengthsOf("targetLengths", targetLengths, samples, targets.size(-1));
  checkLabels(targets, counts, classes, blank);
  return ctc(logProbs, targets, steps, counts, blank, reductionCodes[reduction], zeroInfinity) as Tensor;
}
