import { isRecord } from "../support/validation/records.js";
import { Function, type FunctionCtx } from "../torch/autograd/function.js";
import { cat, empty, varMean, zeros } from "../torch/generated/functions.js";
import { full } from "../torch/functions.js";
import { noGrad } from "../torch/grad-mode.js";
import { batchNorm } from "../torch/nn/functional/normalization.js";
import { BatchNorm } from "../torch/nn/layers/batch-norm.js";
import type { NormArguments } from "../torch/nn/layers/running-norm.js";
import { checkModule, type Module } from "../torch/nn/module.js";
import type { Tensor } from "../torch/tensor.js";
import { checkGroup, groupOrDefault } from "./group-option.js";
import { getDefaultGroup } from "./init.js";
import type { ProcessGroup } from "./process-group.js";

/** Of each channel, over the batches of all ranks. */
interface Statistics {
  mean: Tensor;
  variance: Tensor;
  /** A tensor, so that a GPU need not wait for it to be read. */
  count: Tensor;
}

const otherDimensions = ({ shape }: Tensor) => [...shape.keys()].filter((dim) => dim !== 1);
const widened = (tensor: Tensor) => (tensor.dtype === "float64" ? tensor : tensor.to("float32"));

/** Joins each rank's mean and variance, since sums of squares would lose precision where the mean is large. */
function gatherStatistics(given: Tensor, group: ProcessGroup): Statistics {
  const input = widened(given);
  const [channels, where] = [input.shape[1]!, { dtype: input.dtype, device: input.device }];
  const own =
    input.numel() > 0
      ? varMean(input, otherDimensions(input), { correction: 0 })
      : [zeros([2 * channels], where)];
  const all = empty([group.worldSize, 2 * channels + 1], where);
  group.allGatherSync(all, cat([...own, full([1], input.numel() / channels, where)]));
  const [variances, means, counts] = all.split([channels, channels, 1], 1) as [Tensor, Tensor, Tensor];
  const count = counts.sum();
  const mean = means.mul(counts).sum(0).div(count);
  return { mean, variance: variances.add(means.sub(mean).square()).mul(counts).sum(0).div(count), count };
}

class Normalize extends Function {
  static forward(
    ctx: FunctionCtx,
    input: Tensor,
    weight: Tensor | null,
    bias: Tensor | null,
    { mean, variance, count }: Statistics,
    eps: number,
    group: ProcessGroup,
  ): Tensor {
    ctx.group = group;
    ctx.saveForBackward(input, weight, mean, variance.add(eps).rsqrt(), count);
    const like = (tensor: Tensor) => tensor.to(weight?.dtype ?? mean.dtype);
    return batchNorm(input, like(mean), like(variance), weight, bias, false, 0, eps);
  }

  static backward(ctx: FunctionCtx, given: Tensor): (Tensor | null)[] {
    const [input, weight, mean, inverseDeviation, count] = ctx.savedTensors as [
      Tensor,
      Tensor | null,
      Tensor,
      Tensor,
      Tensor,
    ];
    const [grad, dimensions] = [widened(given), otherDimensions(input)];
    const byChannel = (tensor: Tensor) => tensor.view(input.shape.map((size, dim) => (dim === 1 ? size : 1)));
    const normalized = widened(input).sub(byChannel(mean)).mul(byChannel(inverseDeviation));
    const [biasGrad, weightGrad] = [grad.sum(dimensions), grad.mul(normalized).sum(dimensions)];
    const own = [ctx.needsInputGrad[1] ? weightGrad : null, ctx.needsInputGrad[2] ? biasGrad : null];
    if (!ctx.needsInputGrad[0]) return [null, ...own];

    const sums = cat([biasGrad, weightGrad]).detach();
    (ctx.group as ProcessGroup).allReduceSync(sums);
    const [shift, slope] = sums.div(count).chunk(2).map(byChannel) as [Tensor, Tensor];
    const scale = weight ? inverseDeviation.mul(weight) : inverseDeviation;
    return [grad.sub(shift).sub(normalized.mul(slope)).mul(byChannel(scale)), ...own];
  }
}

type Arguments =
  | NormArguments
  | [
      numFeatures: number,
      options: Partial<Exclude<NormArguments[0], number>> & { processGroup?: ProcessGroup },
    ];

/** Batch normalization over the batches of all ranks together, for an input of two or more dimensions. */
export class SyncBatchNorm extends BatchNorm {
  /** Left out, it is the group that `initProcessGroup()` made. */
  processGroup: ProcessGroup | undefined;

  /**
   * Makes each batch norm in a model a SyncBatchNorm, with the same parameters and buffers. Call it before you wrap
   * the model.
   *
   * @param module The model, which is changed in place and returned.
   * @param processGroup The ranks that share statistics. The default is the group that `initProcessGroup()` made.
   *
   * @example
   * const ddp = new DistributedDataParallel(SyncBatchNorm.convertSyncBatchnorm(model));
   */
  static convertSyncBatchnorm<Root extends Module>(module: Root, processGroup?: ProcessGroup): Root {
    checkModule("the module", module);
    if (processGroup !== undefined) checkGroup("processGroup", processGroup);
    // In place, so that a layer is converted wherever it is held, and keeps its hooks.
    for (const layer of module.modules().filter((each) => each instanceof BatchNorm))
      Object.assign(Object.setPrototypeOf(layer, SyncBatchNorm.prototype), { processGroup });
    return module;
  }

  constructor(...args: Arguments) {
    const last: unknown = args.at(-1);
    const { processGroup, ...options } = isRecord(last) ? last : { processGroup: undefined };
    super(...((isRecord(last) ? [...args.slice(0, -1), options] : args) as NormArguments));
    if (processGroup !== undefined) checkGroup("processGroup", processGroup);
    this.processGroup = processGroup as ProcessGroup | undefined;
  }

  forward(input: Tensor): Tensor {
    const dimensions = [2, 3, 4, 5];
    const isAlone = ((this.processGroup ?? getDefaultGroup())?.worldSize ?? 1) === 1;
    if (!this.training || isAlone) return this.normalize(input, dimensions);
    this.checkInput(input, dimensions);
    const group = groupOrDefault("SyncBatchNorm", this.processGroup);
    const statistics = noGrad(() => gatherStatistics(input, group));
    const { mean, variance, count } = statistics;
    if (count.device === "cpu" && count.item() < 2)
      throw new RangeError(
        `Batch normalization trains on more than one value a channel, but all ranks together have ${count.item()}.`,
      );
    const momentum = this.countBatch();
    this.runningMean?.data.lerp_(mean.to(this.runningMean.dtype), momentum);
    this.runningVar?.data.lerp_(variance.mul(count.div(count.sub(1))).to(this.runningVar.dtype), momentum);
    return Normalize.apply(input, this.weight, this.bias, statistics, this.eps, group);
  }
}
