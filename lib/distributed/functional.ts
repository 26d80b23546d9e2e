// Collectives that autograd records. Each gives a new tensor, and every rank must also make the backward pass.

import { invalidArgument } from "../support/validation/arguments.js";
import { choiceOf } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { Function, type FunctionCtx } from "../torch/autograd/function.js";
import { empty } from "../torch/generated/functions.js";
import { checkTensor, type Tensor } from "../torch/tensor.js";
import { checkGroup, groupOrDefault } from "./group-option.js";
import type { ProcessGroup } from "./process-group.js";

interface GroupOptions {
  /** The default is the group that `initProcessGroup()` made. */
  group?: ProcessGroup;
}

interface SumOptions extends GroupOptions {
  /** The default is "sum". */
  op?: "sum" | "avg";
}

type Op = NonNullable<SumOptions["op"]>;

const SUM_CHECKS = { group: checkGroup, op: choiceOf(["sum", "avg"]) };

function withRows({ shape, dtype, device }: Tensor, rows: number): Tensor {
  return empty([rows, ...shape.slice(1)], { dtype, device });
}

class AllReduce extends Function {
  static forward(ctx: FunctionCtx, input: Tensor, group: ProcessGroup, op: Op): Tensor {
    Object.assign(ctx, { group, op });
    const output = input.clone({ memoryFormat: "contiguous_format" });
    group.allReduceSync(output, { op });
    return output;
  }

  static backward(ctx: FunctionCtx, grad: Tensor): Tensor {
    return AllReduce.apply(grad, ctx.group as ProcessGroup, ctx.op as Op);
  }
}

class AllGather extends Function {
  static forward(ctx: FunctionCtx, input: Tensor, group: ProcessGroup): Tensor {
    ctx.group = group;
    const output = withRows(input, input.shape[0]! * group.worldSize);
    group.allGatherSync(output, input);
    return output;
  }

  static backward(ctx: FunctionCtx, grad: Tensor): Tensor {
    return ReduceScatter.apply(grad, ctx.group as ProcessGroup, "sum");
  }
}

class ReduceScatter extends Function {
  static forward(ctx: FunctionCtx, input: Tensor, group: ProcessGroup, op: Op): Tensor {
    Object.assign(ctx, { group, op });
    const output = withRows(input, input.shape[0]! / group.worldSize);
    group.reduceScatterSync(output, input, { op });
    return output;
  }

  static backward(ctx: FunctionCtx, grad: Tensor): Tensor {
    const group = ctx.group as ProcessGroup;
    return AllGather.apply(ctx.op === "avg" ? grad.div(group.worldSize) : grad, group);
  }
}

/**
 * The sum or the average of every rank's `input`, as a new tensor that gradients flow through. Every rank must also
 * make the backward pass.
 *
 * @param input This rank's tensor. All ranks' must have the same shape.
 * @param options The group, and `"sum"` or `"avg"`.
 *
 * @example
 * functional.allReduce(lossOf(x), { op: "avg" }).backward();
 */
export function allReduce(input: Tensor, options: SumOptions = {}): Tensor {
  checkTensor("the input", input);
  const { group, op = "sum" } = readOptions("functional.allReduce()", options, SUM_CHECKS);
  return AllReduce.apply(input, groupOrDefault("functional.allReduce()", group), op);
}

/**
 * Every rank's `input`, joined along the first dimension in rank order, as a new tensor that gradients flow through.
 * Every rank must also make the backward pass.
 *
 * @param input This rank's tensor. All ranks' must have the same shape.
 * @param options The group.
 *
 * @example
 * const embeddings = model.forward(x);
 * const similarities = embeddings.matmul(functional.allGather(embeddings).T);
 */
export function allGather(input: Tensor, options: GroupOptions = {}): Tensor {
  checkTensor("the input", input);
  const { group } = readOptions("functional.allGather()", options, { group: checkGroup });
  return AllGather.apply(
    input.ndim === 0 ? input.unsqueeze(0) : input,
    groupOrDefault("functional.allGather()", group),
  );
}

/**
 * This rank's share of the sum or the average of every rank's `input`, as a new tensor that gradients flow through.
 * Every rank must also make the backward pass.
 *
 * @param input This rank's tensor. It is shared out along its first dimension, whose size must be a multiple of the
 *   number of ranks.
 * @param options The group, and `"sum"` or `"avg"`.
 *
 * @example
 * const ownRows = functional.reduceScatter(model.forward(x));
 */
export function reduceScatter(input: Tensor, options: SumOptions = {}): Tensor {
  checkTensor("the input", input);
  const { group: given, op = "sum" } = readOptions("functional.reduceScatter()", options, SUM_CHECKS);
  const group = groupOrDefault("functional.reduceScatter()", given);
  if (input.shape[0]! % group.worldSize !== 0)
    throw invalidArgument(
      "the input's shape",
      `one whose first size is a multiple of ${group.worldSize}`,
      input.shape,
      RangeError,
    );
  return ReduceScatter.apply(input, group, op);
}
