import { invalidArgument } from "../../support/validation/arguments.js";
import { operator } from "../dispatch/operator.js";
import { flag, readSettings, real, type Setting, type Trailing, type Values } from "../settings.js";
import type { Tensor } from "../tensor.js";
import { descent, foreach } from "./foreach.js";
import { Optimizer, type ParamGroup, type Params } from "./optimizer.js";

const [fusedAdam, fusedAdamW] = [operator("_fused_adam_"), operator("_fused_adamw_")];

const betas: Setting<readonly [number, number]> = {
  fallback: [0.9, 0.999],
  check(name, value) {
    const isDecay = (beta: unknown) => typeof beta === "number" && beta >= 0 && beta < 1;
    if (Array.isArray(value) && value.length === 2 && value.every(isDecay)) return;
    throw invalidArgument(name, "two numbers from 0 to below 1", value);
  },
};
const moments = { lr: real(1e-3, 0), betas, eps: real(1e-8, 0), weightDecay: real(0, 0) };
const adamax = { ...moments, lr: real(2e-3, 0), maximize: flag(false) };
const adam = { ...moments, amsgrad: flag(false), maximize: flag(false) };
const adamW = { ...adam, weightDecay: real(0.01, 0) };

type AdamOptions = Values<typeof adam>;
type AdamaxOptions = Values<typeof adamax>;
type Order = ["lr", "betas", "eps", "weightDecay"];

abstract class FusedAdam extends Optimizer<AdamOptions> {
  protected override get settings() {
    return adam;
  }

  protected fuse(kernel: typeof fusedAdam, params: Tensor[], grads: Tensor[], group: AdamOptions): void {
    const {
      lr,
      betas: [beta1, beta2],
      eps,
      weightDecay,
      amsgrad,
      maximize,
    } = group;
    const steps = this.stateOf(params, "step");
    const [means, squares] = [this.stateOf(params, "exp_avg"), this.stateOf(params, "exp_avg_sq")];
    const peaks = amsgrad ? this.stateOf(params, "max_exp_avg_sq") : [];
    foreach.add_(steps, 1);
    kernel(params, grads, means, squares, peaks, steps, {
      lr,
      beta1,
      beta2,
      weightDecay,
      eps,
      amsgrad,
      maximize,
    });
  }
}

export class Adam extends FusedAdam {
  constructor(params: Params<AdamOptions>, ...args: Trailing<typeof adam, Order>) {
    super(params, readSettings("Adam", adam, args));
  }

  protected update(params: Tensor[], grads: Tensor[], group: ParamGroup<AdamOptions>): void {
    this.fuse(fusedAdam, params, grads, group);
  }
}

/** Adam whose weight decay shrinks the weights directly, rather than adding to the gradient. */
export class AdamW extends FusedAdam {
  constructor(params: Params<AdamOptions>, ...args: Trailing<typeof adamW, Order>) {
    super(params, readSettings("AdamW", adamW, args));
  }

  protected update(params: Tensor[], grads: Tensor[], group: ParamGroup<AdamOptions>): void {
    this.fuse(fusedAdamW, params, grads, group);
  }
}

export class Adamax extends Optimizer<AdamaxOptions> {
  constructor(params: Params<AdamaxOptions>, ...args: Trailing<typeof adamax, Order>) {
    super(params, readSettings("Adamax", adamax, args));
  }

  protected override get settings() {
    return adamax;
  }

  protected update(params: Tensor[], grads: Tensor[], group: ParamGroup<AdamaxOptions>): void {
    const {
      lr,
      betas: [beta1, beta2],
      eps,
    } = group;
    const steps = this.stateOf(params, "step");
    const [means, peaks] = [this.stateOf(params, "exp_avg"), this.stateOf(params, "exp_inf")];
    const slopes = descent(params, grads, group);
    foreach.add_(steps, 1);
    foreach.lerp_(means, slopes, 1 - beta1);
    const magnitudes = foreach.abs(slopes);
    foreach.add_(magnitudes, eps);
    foreach.mul_(peaks, beta2);
    foreach.maximum_(peaks, magnitudes);
    foreach.addcdiv_(
      params,
      means,
      peaks,
      steps.map((step) => -lr / (1 - beta1 ** step.item())),
    );
  }
}
