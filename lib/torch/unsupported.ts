// PyTorch's options that we lack. Without this table, each would be reported as a misspelling of another.

import { describe } from "../support/validation/arguments.js";
import { warnOnce } from "../support/validation/warnings.js";
import { camelCase } from "./dispatch/signature.js";

const ONE_KERNEL = "Leave it out: each optimizer has one implementation, fused or foreach.";
const REDUCTION = 'Use reduction, which is "mean", "sum" or "none".';

const ADVICE = new Map(
  Object.entries({
    sparse: "Leave it out: gradients are always dense.",
    projSize: "Put a Linear after an LSTMCell, or load the model from TorchScript.",
    addBiasKv: "Append a learnt row to the keys and values yourself, or load the model from TorchScript.",
    addZeroAttn: "Append a row of zeros to the keys and values yourself, or load the model from TorchScript.",
    returnIndices: "Call the operator that gives them, such as torch.ops.aten.max_pool2d_with_indices().",
    divisorOverride: "nn.functional.avgPool2d() takes it.",
    recomputeScaleFactor: "Work out the size, and give that in place of scaleFactor.",
    enableNestedTensor: "Leave it out: padded positions are always computed.",
    maskCheck: "Leave it out: padded positions are always computed.",
    sizeAverage: REDUCTION,
    reduce: REDUCTION,
    fused: ONE_KERNEL,
    foreach: ONE_KERNEL,
    capturable: "Leave it out: there are no CUDA graphs.",
    differentiable: "A step records no gradients. Write the update with operators to differentiate it.",
    lastEpoch: "To resume, make the scheduler as at the start, and call its loadStateDict().",
    pinMemory: "Leave it out, and move each batch with to().",
    batchSampler: "Give sampler and batchSize, or loop over your own batches of indices.",
  }),
);

/** The error for an option that `owner` does not take, if PyTorch has one of that name. */
export function unsupportedOption(owner: string, name: string): Error | undefined {
  const advice = ADVICE.get(camelCase(name));
  return advice ? new TypeError(`${owner} does not support the option "${name}". ${advice}`) : undefined;
}

/** For a function that takes fewer arguments than PyTorch's, since JavaScript drops the rest without a word. */
export function warnIfGiven(owner: string, argument: unknown, missing: string): void {
  if (argument !== undefined)
    warnOnce(`${owner} does not support ${missing}, and ignored ${describe(argument)}.`, owner);
}
