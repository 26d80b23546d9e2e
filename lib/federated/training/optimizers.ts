/** FLUTE's optimizers that PyTorch lacks, or defines otherwise. */
import { optim, type Tensor } from "../../torch/index.js";

interface MomentOptions {
  lr: number;
  betas: readonly [number, number];
  eps: number;
  weightDecay: number;
}

const LAMB_MAX_NORM = 10;
const LARS_TRUST = 0.001;
const LARS_SGD_MAX_RATE = 10;

abstract class MomentOptimizer<Options extends MomentOptions> extends optim.Optimizer<Options> {
  /** Takes in a gradient, and gives Adam's direction before any correction of bias. */
  protected direction(param: Tensor, grad: Tensor, { betas, eps }: MomentOptions): Tensor {
    const mean = this.stateOf([param], "exp_avg")[0]!.lerp_(grad, 1 - betas[0]);
    const square = this.stateOf([param], "exp_avg_sq")[0]!.lerp_(grad.square(), 1 - betas[1]);
    return mean.div(square.sqrt().add_(eps));
  }
}

/** Unlike PyTorch's, it adds `eps` before it corrects the bias, which damps the first steps on small updates. */
export class AdamW extends MomentOptimizer<MomentOptions & { correctBias: boolean }> {
  protected update(params: Tensor[], grads: Tensor[], group: optim.ParamGroup<AdamW["defaults"]>): void {
    const { lr, betas, weightDecay, correctBias } = group;
    this.stateOf(params, "step").forEach((counter, index) => {
      const [param, step] = [params[index]!, counter.add_(1).item()];
      const correction = correctBias ? Math.sqrt(1 - betas[1] ** step) / (1 - betas[0] ** step) : 1;
      param.sub_(this.direction(param, grads[index]!, group), { alpha: lr * correction });
      if (weightDecay > 0) param.mul_(1 - lr * weightDecay);
    });
  }
}

/** LAMB (You et al., 2019), with no correction of bias. */
export class Lamb extends MomentOptimizer<MomentOptions> {
  protected update(params: Tensor[], grads: Tensor[], group: optim.ParamGroup<MomentOptions>): void {
    const { lr, weightDecay } = group;
    params.forEach((param, index) => {
      const step = this.direction(param, grads[index]!, group).add_(param, { alpha: weightDecay });
      const [size, length] = [Math.min(param.norm().item(), LAMB_MAX_NORM), step.norm().item()];
      param.sub_(step, { alpha: size > 0 && length > 0 ? (lr * size) / length : lr });
    });
  }
}

/** LARS (You, Gitman and Ginsburg, 2017), which scales each gradient before the momentum takes it. */
export class Lars extends optim.SGD {
  protected override update(
    params: Tensor[],
    grads: Tensor[],
    group: optim.ParamGroup<Lars["defaults"]>,
  ): void {
    const scaled = params.map((param, index) => {
      const [size, length] = [param.norm().item(), grads[index]!.norm().item()];
      const rate = size > 0 && length > 0 ? (LARS_TRUST * size) / (length + group.weightDecay * size) : 1;
      return grads[index]!.add(param, { alpha: group.weightDecay }).mul_(rate);
    });
    super.update(params, scaled, { ...group, weightDecay: 0 });
  }
}

/** LARS as the LAMB paper restates it, which scales the momentum itself. */
export class LarsSgd extends optim.Optimizer<{
  lr: number;
  momentum: number;
  nesterov: boolean;
  weightDecay: number;
}> {
  protected update(params: Tensor[], grads: Tensor[], group: optim.ParamGroup<LarsSgd["defaults"]>): void {
    const { lr, momentum, nesterov, weightDecay } = group;
    params.forEach((param, index) => {
      const slope = grads[index]!.add(param, { alpha: weightDecay });
      const share = this.state.has(param) ? 1 - momentum : 1;
      const mean = this.stateOf([param], "momentum_buffer")[0]!.lerp_(slope, share);
      const step = nesterov ? slope.add_(mean, { alpha: momentum }) : mean;
      const rate = (lr * param.norm().item()) / (step.norm().item() + 1e-8);
      param.sub_(step, { alpha: Math.min(rate, LARS_SGD_MAX_RATE) });
    });
  }
}
