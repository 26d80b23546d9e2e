import { noGrad } from "../grad-mode.js";
import { flag, readSettings, type Trailing } from "../settings.js";
import type { Tensor } from "../tensor.js";

const settings = { setToNone: flag(true) };

export type ZeroGradArguments = Trailing<typeof settings, ["setToNone"]>;

export function clearGradients(parameters: Tensor[], args: ZeroGradArguments): void {
  const { setToNone } = readSettings("zeroGrad()", settings, args);
  for (const parameter of parameters) {
    if (setToNone) parameter.grad = null;
    else withGradients([parameter], (grads) => grads[0]?.zero_());
  }
}

/**
 * Calls `fn`, outside autograd, with the gradients that exist and their parameters. The gradients' handles are disposed at
 * once: while one waits to be collected, the next `zeroGrad()` could not free the memory behind it.
 */
export function withGradients<Result>(
  parameters: Iterable<Tensor>,
  fn: (grads: Tensor[], parameters: Tensor[]) => Result,
): Result {
  const [grads, owners]: [Tensor[], Tensor[]] = [[], []];
  for (const parameter of parameters) {
    const { grad } = parameter;
    if (grad === null) continue;
    grads.push(grad);
    owners.push(parameter);
  }
  try {
    return noGrad(() => fn(grads, owners));
  } finally {
    for (const grad of grads) grad.dispose();
  }
}
