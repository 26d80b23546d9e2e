// Autograd does not see collectives, so a backward pass through one silently misses the other ranks' terms.

import { warnOnce } from "../support/validation/warnings.js";
import { isGradEnabled } from "../torch/grad-mode.js";
import { reachableFrom } from "../torch/scope.js";
import { isDisposed, isTensor, type Tensor } from "../torch/tensor.js";

const warning =
  "A tensor that requires a gradient was passed to a collective, send or recv. Autograd does not record these, so no " +
  "gradient will flow between the ranks. If none should, as for a loss that is only logged, pass " +
  "tensor.detach().clone() or make the call inside torch.noGrad(). If one should, use functional.allReduce, allGather or reduceScatter.";

export function warnOfLostGradient(tensor: Tensor): void {
  if (tensor.requiresGrad && isGradEnabled()) warnOnce(warning);
}

/** For a value that is sent as a copy. A leaf in it, such as a parameter, has no graph to lose. */
export function warnOfLostGraphs(value: unknown): void {
  for (const member of reachableFrom(value)) {
    if (isTensor(member) && !isDisposed(member) && !member.isLeaf) warnOfLostGradient(member);
  }
}
