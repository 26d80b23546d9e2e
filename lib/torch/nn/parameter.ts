import { addon } from "../../addon/addon.js";
import { registerCodec, Untransferable } from "../../payload/codecs.js";
import { empty } from "../generated/functions.js";
import { outsideScope } from "../scope.js";
import { flag, type factorySettings, readSettings, type Trailing, type Values } from "../settings.js";
import { checkTensor, handleOf, internal, Tensor } from "../tensor.js";
import { NOT_WHOLE, shards } from "./shards.js";

const settings = { requiresGrad: flag(true) };

/** A tensor that a module learns. It shares the memory of `data`. */
export class Parameter extends Tensor {
  /** Keeps a plain tensor from being assigned to a parameter's field, where it would silently stop learning. */
  declare protected readonly isParameter: true;

  constructor(data: Tensor, ...args: Trailing<typeof settings, ["requiresGrad"]>) {
    checkTensor("the data of Parameter", data);
    const { requiresGrad } = readSettings("Parameter", settings, args);
    super(internal, addon.detach(handleOf(data)));
    this.requiresGrad = requiresGrad;
  }
}

/** A layer's parameter, for its `resetParameters()` to fill. */
export function emptyParameter(
  shape: readonly number[],
  { device, dtype }: Values<typeof factorySettings>,
): Parameter {
  return outsideScope(() => new Parameter(empty(shape, { device, dtype })));
}

/** Points `tensor` at the memory of `data`, so that whoever holds it sees the change. */
export function setData(tensor: Tensor, data: Tensor): void {
  addon.setData(handleOf(tensor), handleOf(data));
}

registerCodec<Parameter, { data: Tensor; requiresGrad: boolean }>({
  name: "torch.Parameter",
  matches: (value) => value instanceof Parameter,
  encode(parameter) {
    if (shards.has(parameter)) throw new Untransferable("a sharded parameter", `It ${NOT_WHOLE}.`);
    return { data: parameter.detach(), requiresGrad: parameter.requiresGrad };
  },
  decode: ({ data, requiresGrad }) => new Parameter(data, requiresGrad),
});
