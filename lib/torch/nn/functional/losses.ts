import { publicOperator } from "../../dispatch/operator.js";
import { flag, integer, oneOf, optionalTensor, type Options, readSettings, real } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";

const reduction = oneOf("mean", "sum", "none");
export const reductionCodes = { none: 0, mean: 1, sum: 2 };

const weighted = { weight: optionalTensor, reduction };
const classified = { ...weighted, ignoreIndex: integer(-100) };

export const lossSettings = {
  crossEntropy: { ...classified, labelSmoothing: real(0, 0, 1) },
  nll: classified,
  plain: { reduction },
  smoothL1: { reduction, beta: real(1, 0) },
  huber: { reduction, delta: real(1, 0) },
  bce: weighted,
  bceWithLogits: { ...weighted, posWeight: optionalTensor },
  ctc: { blank: integer(0, 0), reduction, zeroInfinity: flag(false) },
  klDiv: { reduction: oneOf("mean", "batchmean", "sum", "none"), logTarget: flag(false) },
};

export type LossOptions<Kind extends keyof typeof lossSettings> = Options<(typeof lossSettings)[Kind]>;

type LossFunction<Kind extends keyof typeof lossSettings> = (
  input: Tensor,
  target: Tensor,
  options?: LossOptions<Kind>,
) => Tensor;

function checkPair(input: Tensor, target: Tensor, sameShape: boolean): void {
  checkTensor("the input", input);
  checkTensor("the target", target);
  if (!sameShape || input.shape.join() === target.shape.join()) return;
  // PyTorch only warns, and then averages over every pair of rows.
  throw new RangeError(
    `The input has shape [${input.shape.join(", ")}], but the target [${target.shape.join(", ")}]. ` +
      `Reshape one of them, or call expandAs() if you mean to broadcast.`,
  );
}

/** A loss whose settings are the keywords of the ATen operator `name`. */
function loss<Kind extends Exclude<keyof typeof lossSettings, "klDiv">>(
  owner: string,
  name: string,
  kind: Kind,
): LossFunction<Kind> {
  const call = publicOperator(name);
  const settings: typeof lossSettings.plain = lossSettings[kind];
  return (input, target, options) => {
    checkPair(input, target, !("ignoreIndex" in settings));
    const values = readSettings(owner, settings, [options]);
    return call(input, target, { ...values, reduction: reductionCodes[values.reduction] }) as Tensor;
  };
}

/** `input` holds logits; `target` holds class indices as int64, or a probability for each class. */
export const crossEntropy = loss("crossEntropy()", "cross_entropy_loss", "crossEntropy");
export const nllLoss = loss("nllLoss()", "nll_loss_nd", "nll");
export const mseLoss = loss("mseLoss()", "mse_loss", "plain");
export const l1Loss = loss("l1Loss()", "l1_loss", "plain");
export const smoothL1Loss = loss("smoothL1Loss()", "smooth_l1_loss", "smoothL1");
export const huberLoss = loss("huberLoss()", "huber_loss", "huber");
export const binaryCrossEntropy = loss("binaryCrossEntropy()", "binary_cross_entropy", "bce");
export const binaryCrossEntropyWithLogits = loss(
  "binaryCrossEntropyWithLogits()",
  "binary_cross_entropy_with_logits",
  "bceWithLogits",
);

const divergence = publicOperator("kl_div");

/** `input` holds log-probabilities. `batchmean` is the reduction that gives the true divergence. */
export function klDiv(input: Tensor, target: Tensor, options?: LossOptions<"klDiv">): Tensor {
  checkPair(input, target, false);
  const { reduction, logTarget } = readSettings("klDiv()", lossSettings.klDiv, [options]);
  const code = reductionCodes[reduction === "batchmean" ? "sum" : reduction];
  const result = divergence(input, target, code, { logTarget }) as Tensor;
  return reduction === "batchmean" ? result.div(input.shape[0] ?? 1) : result;
}
