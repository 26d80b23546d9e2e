// The optimizers that divide each step by the size of past gradients, and came before Adam.

import { flag, readSettings, real, type Trailing, type Values } from "../settings.js";
import type { Tensor } from "../tensor.js";
import { averageSquares_, descent, foreach } from "./foreach.js";
import { Optimizer, type ParamGroup, type Params } from "./optimizer.js";

const [weightDecay, maximize] = [real(0, 0), flag(false)];

const rmsprop = {
  lr: real(0.01, 0),
  alpha: real(0.99, 0),
  eps: real(1e-8, 0),
  weightDecay,
  momentum: real(0, 0),
  centered: flag(false),
  maximize,
};
type RMSpropOptions = Values<typeof rmsprop>;

export class RMSprop extends Optimizer<RMSpropOptions> {
  constructor(params: Params<RMSpropOptions>, ...args: Trailing<typeof rmsprop, ["lr"]>) {
    super(params, readSettings("RMSprop", rmsprop, args));
  }

  protected override get settings() {
    return rmsprop;
  }

  protected update(params: Tensor[], grads: Tensor[], group: ParamGroup<RMSpropOptions>): void {
    const { lr, alpha, eps, momentum, centered } = group;
    const slopes = descent(params, grads, group);
    let variances = this.stateOf(params, "square_avg");
    averageSquares_(variances, slopes, alpha);
    if (centered) {
      const means = this.stateOf(params, "grad_avg");
      foreach.lerp_(means, slopes, 1 - alpha);
      variances = foreach.addcmul(variances, means, means, -1);
    }
    const scales = foreach.sqrt(variances);
    foreach.add_(scales, eps);
    if (momentum === 0) return foreach.addcdiv_(params, slopes, scales, -lr);

    const velocities = this.stateOf(params, "momentum_buffer");
    foreach.mul_(velocities, momentum);
    foreach.addcdiv_(velocities, slopes, scales);
    foreach.add_(params, velocities, { alpha: -lr });
  }
}

const adagrad = {
  lr: real(0.01, 0),
  lrDecay: real(0, 0),
  weightDecay,
  initialAccumulatorValue: real(0, 0),
  eps: real(1e-10, 0),
  maximize,
};
type AdagradOptions = Values<typeof adagrad>;

export class Adagrad extends Optimizer<AdagradOptions> {
  constructor(params: Params<AdagradOptions>, ...args: Trailing<typeof adagrad, ["lr"]>) {
    super(params, readSettings("Adagrad", adagrad, args));
  }

  protected override get settings() {
    return adagrad;
  }

  protected update(params: Tensor[], grads: Tensor[], group: ParamGroup<AdagradOptions>): void {
    const { lr, lrDecay, initialAccumulatorValue, eps } = group;
    const steps = this.stateOf(params, "step");
    const rates = steps.map((step) => -lr / (1 + step.item() * lrDecay));
    const sums = this.stateOf(params, "sum", initialAccumulatorValue);
    const slopes = descent(params, grads, group);
    foreach.add_(steps, 1);
    foreach.addcmul_(sums, slopes, slopes);
    const scales = foreach.sqrt(sums);
    foreach.add_(scales, eps);
    foreach.addcdiv_(params, slopes, scales, rates);
  }
}

const adadelta = { lr: real(1, 0), rho: real(0.9, 0, 1), eps: real(1e-6, 0), weightDecay, maximize };
type AdadeltaOptions = Values<typeof adadelta>;

export class Adadelta extends Optimizer<AdadeltaOptions> {
  constructor(params: Params<AdadeltaOptions>, ...args: Trailing<typeof adadelta, ["lr"]>) {
    super(params, readSettings("Adadelta", adadelta, args));
  }

  protected override get settings() {
    return adadelta;
  }

  protected update(params: Tensor[], grads: Tensor[], group: ParamGroup<AdadeltaOptions>): void {
    const { lr, rho, eps } = group;
    const [squares, pastDeltas] = [this.stateOf(params, "square_avg"), this.stateOf(params, "acc_delta")];
    const slopes = descent(params, grads, group);
    averageSquares_(squares, slopes, rho);
    const [scales, deltas] = [foreach.add(squares, eps), foreach.add(pastDeltas, eps)];
    foreach.sqrt_(scales);
    foreach.sqrt_(deltas);
    foreach.div_(deltas, scales);
    foreach.mul_(deltas, slopes);
    averageSquares_(pastDeltas, deltas, rho);
    foreach.add_(params, deltas, { alpha: -lr });
  }
}
