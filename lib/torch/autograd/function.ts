import { addon } from "../../addon/addon.js";
import { checkType, invalidArgument } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { isGradEnabled, noGrad } from "../grad-mode.js";
import type { Untyped } from "../nn/module.js";
import { callSynchronous } from "../synchronous.js";
import { checkTensor, handleOf, internal, isTensor, optionalHandle, Tensor } from "../tensor.js";
import { addCallback } from "./callbacks.js";

/** What a custom function's `forward` hands to its `backward`. Plain values go in fields of your own. */
export interface FunctionCtx {
  [field: string]: Untyped;
  /** For each input, whether `backward` must give its gradient. */
  readonly needsInputGrad: readonly boolean[];
  /** In `backward`, what `forward` saved. */
  readonly savedTensors: Tensor[];
  /** Unlike a field, this notices a later change in place, and lets go of the tensors after `backward`. */
  saveForBackward(...tensors: (Tensor | null | undefined)[]): void;
  /** Names the inputs that `forward` changed in place. It must also return them. */
  markDirty(...tensors: Tensor[]): void;
  markNonDifferentiable(...outputs: Tensor[]): void;
  /** With false, `backward` gets null for an output that has no gradient, and not zeros. */
  setMaterializeGrads(materializes: boolean): void;
}

/** Marks a function of ours whose gradients are new tensors. Once we let go of those, autograd takes them without a copy. */
export const givesGradientsAway = Symbol("givesGradientsAway");

interface Definition {
  readonly name: string;
  forward(ctx: FunctionCtx, ...inputs: Untyped[]): unknown;
  backward(ctx: FunctionCtx, ...grads: Untyped[]): unknown;
}

type InputsOf<Defined extends Definition> =
  Parameters<Defined["forward"]> extends [unknown, ...infer Rest] ? Rest : never;

/** What `ctx` was told, which it forgets once the graph has it. */
interface Marks {
  saved?: (Tensor | null)[];
  dirty: Tensor[];
  nonDifferentiable: Tensor[];
  materializesGrads: boolean;
}

function newContext(needsInputGrad: boolean[], marks: Marks): FunctionCtx {
  const checked = (tensors: Tensor[]) =>
    tensors.map((tensor) => (checkTensor("each argument", tensor), tensor));
  return {
    needsInputGrad,
    get savedTensors() {
      return (marks.saved ?? []) as Tensor[];
    },
    saveForBackward(...tensors) {
      for (const tensor of tensors) optionalHandle("each argument of saveForBackward()", tensor);
      marks.saved = tensors.map((tensor) => tensor ?? null);
    },
    markDirty: (...tensors) => void (marks.dirty = checked(tensors)),
    markNonDifferentiable: (...outputs) => void (marks.nonDifferentiable = checked(outputs)),
    setMaterializeGrads(materializes) {
      checkType("the argument of setMaterializeGrads()", materializes, "boolean");
      marks.materializesGrads = materializes;
    },
  };
}

/** Of the inputs and outputs it knows only which are tensors, so that the graph does not hold itself. */
function addBackward(
  definition: Definition,
  ctx: FunctionCtx,
  marks: Marks,
  inputs: boolean[],
  outputs: boolean[],
): number {
  const owner = `${definition.name}.backward()`;
  return addCallback({
    run(tensors, answer) {
      const grads = outputs.map((isOne) => (isOne ? tensors.shift() : null));
      marks.saved = tensors;
      try {
        const returned = [callSynchronous(owner, () => definition.backward(ctx, ...grads))].flat();
        const lastTensor = inputs.lastIndexOf(true);
        if (returned.length <= lastTensor || returned.slice(inputs.length).some(isTensor))
          throw new TypeError(
            `${owner} returned ${returned.length} gradients for ${inputs.length} inputs. ` +
              "Return an array with one for each input, and null where there is none.",
          );
        for (const [index, grad] of returned.entries()) {
          if (inputs[index]) optionalHandle(`gradient ${index} from ${owner}`, grad);
          else if (isTensor(grad))
            throw invalidArgument(
              `gradient ${index} from ${owner}`,
              "null, as that input is no tensor",
              grad,
            );
        }
        if (returned.length === 1 && returned[0] === undefined)
          throw new TypeError(`${owner} returned nothing.`);
        answer(
          returned.filter((_, index) => inputs[index]).map((grad) => (grad as Tensor | undefined) ?? null),
        );
        if (givesGradientsAway in definition) for (const grad of returned.filter(isTensor)) grad.dispose();
      } finally {
        marks.saved = undefined;
      }
    },
  });
}

/** A tensor inside an array or an object would get no gradient, and nothing would say so. */
function refuseHiddenTensors(owner: string, values: unknown[]): void {
  const holdsOne = (value: unknown) =>
    (Array.isArray(value) || isRecord(value)) &&
    Object.values(value).some((item) => isTensor(item) && item.requiresGrad);
  if (values.some(holdsOne))
    throw new TypeError(
      `${owner} got a tensor inside an array or an object, where autograd cannot follow it. Pass each by itself.`,
    );
}

/**
 * An operation with a gradient of your own. Define the static `forward` and `backward`, and call `apply`.
 *
 * @example
 * class Cube extends torch.autograd.Function {
 *   static forward(ctx: torch.autograd.FunctionCtx, x: Tensor) {
 *     ctx.saveForBackward(x);
 *     return x.pow(3);
 *   }
 *   static backward(ctx: torch.autograd.FunctionCtx, grad: Tensor) {
 *     return grad.mul(ctx.savedTensors[0].square().mul(3));
 *   }
 * }
 * Cube.apply(x);
 */
// oxlint-disable-next-line typescript/no-extraneous-class
export abstract class Function {
  /** Runs `forward` outside autograd, and records `backward` as its gradient. Several outputs are an array. */
  static apply<Defined extends Definition>(
    this: Defined,
    ...inputs: InputsOf<Defined>
  ): ReturnType<Defined["forward"]> {
    for (const method of ["forward", "backward"] as const)
      checkType(`the static ${this.name}.${method}`, this[method], "function");
    const needsInputGrad = (inputs as unknown[]).map(
      (input) => isGradEnabled() && isTensor(input) && input.requiresGrad,
    );
    if (isGradEnabled()) refuseHiddenTensors(`${this.name}.apply()`, inputs);
    const marks: Marks = { dirty: [], nonDifferentiable: [], materializesGrads: true };
    const ctx = newContext(needsInputGrad, marks);
    const result = noGrad(() =>
      callSynchronous(`${this.name}.forward()`, () => this.forward(ctx, ...inputs)),
    );
    if (!needsInputGrad.includes(true)) return result as ReturnType<Defined["forward"]>;

    const outputs: unknown[] = Array.isArray(result) ? result : [result];
    if (!outputs.some(isTensor))
      throw invalidArgument(
        `the result of ${this.name}.forward()`,
        "a Tensor or an array with Tensors",
        result,
      );
    const pass = {
      outputs: outputs.filter(isTensor).map(handleOf),
      saved: (marks.saved ?? []).map((tensor) => tensor && handleOf(tensor)),
      dirty: marks.dirty.splice(0).map(handleOf),
      nonDifferentiable: marks.nonDifferentiable.splice(0).map(handleOf),
      materializesGrads: marks.materializesGrads,
    };
    const backward = addBackward(
      this,
      ctx,
      marks,
      (inputs as unknown[]).map(isTensor),
      outputs.map(isTensor),
    );
    const recorded = addon.recordFunction(
      backward,
      this.name,
      (inputs as unknown[]).filter(isTensor).map(handleOf),
      pass,
    );
    marks.saved = undefined;
    const linked = outputs.map((output) =>
      isTensor(output) ? new Tensor(internal, recorded.shift()!) : output,
    );
    return (Array.isArray(result) ? linked : linked[0]) as ReturnType<Defined["forward"]>;
  }
}
