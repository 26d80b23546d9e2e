import { operator } from "../dispatch/operator.js";
import { flag, readSettings, real, type Trailing, type Values } from "../settings.js";
import type { Tensor } from "../tensor.js";
import { descent, foreach } from "./foreach.js";
import { Optimizer, type ParamGroup, type Params } from "./optimizer.js";

const fusedSgd = operator("_fused_sgd_");

const settings = {
  lr: real(1e-3, 0),
  momentum: real(0, 0),
  dampening: real(0),
  weightDecay: real(0, 0),
  nesterov: flag(false),
  maximize: flag(false),
};
type SGDOptions = Values<typeof settings>;

function foreachSgd(
  params: Tensor[],
  grads: Tensor[],
  buffers: Tensor[],
  options: SGDOptions & { isFirstStep: boolean },
): void {
  const { lr, momentum, dampening, nesterov, isFirstStep } = options;
  let slopes = descent(params, grads, options);
  if (momentum !== 0) {
    foreach.mul_(buffers, momentum);
    foreach.add_(buffers, slopes, { alpha: isFirstStep ? 1 : 1 - dampening });
    slopes = nesterov ? foreach.add(slopes, buffers, { alpha: momentum }) : buffers;
  }
  foreach.add_(params, slopes, { alpha: -lr });
}

export class SGD extends Optimizer<SGDOptions> {
  constructor(params: Params<SGDOptions>, ...args: Trailing<typeof settings, ["lr", "momentum"]>) {
    super(params, readSettings("SGD", settings, args));
    const { nesterov, momentum, dampening } = this.defaults;
    if (nesterov && (momentum === 0 || dampening !== 0)) {
      throw new RangeError("nesterov needs a momentum above 0, and no dampening.");
    }
  }

  protected override get settings() {
    return settings;
  }

  protected update(params: Tensor[], grads: Tensor[], group: ParamGroup<SGDOptions>): void {
    const { lr, momentum, dampening, weightDecay, nesterov, maximize } = group;
    // libtorch's fused kernel for 16-bit floats on the CPU leaves most elements unchanged.
    const sgd = params[0]!.elementSize() > 2 ? fusedSgd : foreachSgd;
    // A parameter's first gradient becomes its momentum, undampened.
    const fresh = params.map((param) => momentum !== 0 && !this.state.get(param)?.momentum_buffer);
    for (const isFirstStep of new Set(fresh)) {
      const chosen = (_: Tensor, index: number) => fresh[index] === isFirstStep;
      const buffers = momentum === 0 ? [] : this.stateOf(params.filter(chosen), "momentum_buffer");
      const options = { lr, momentum, dampening, weightDecay, nesterov, maximize, isFirstStep };
      sgd(params.filter(chosen), grads.filter(chosen), buffers, options);
    }
  }
}
