import { checkOneOf } from "../../../support/validation/arguments.js";
import {
  count,
  flag,
  integer,
  optionalTensor,
  factorySettings,
  readSettings,
  real,
  type Setting,
  type Trailing,
  type Values,
} from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { gelu, relu } from "../functional/activations.js";
import { Module } from "../module.js";
import { MultiheadAttention } from "./attention.js";
import { Dropout } from "./dropout.js";
import { Linear } from "./linear.js";
import { LayerNorm } from "./normalization.js";

type Activation = "relu" | "gelu" | Module | ((input: Tensor) => Tensor);

const activation: Setting<Activation> = {
  fallback: "relu",
  check(name, value) {
    if (typeof value === "function" || value instanceof Module) return;
    checkOneOf(`${name}, unless it is a function or a module,`, value, ["relu", "gelu"]);
  },
};

export const blockSettings = {
  dimFeedforward: integer(2048, 1),
  dropout: real(0.1, 0, 1),
  activation,
  layerNormEps: real(1e-5, 0),
  batchFirst: flag(false),
  normFirst: flag(false),
  bias: flag(true),
  ...factorySettings,
};
const layerSettings = { dModel: count, nhead: count, ...blockSettings };
type LayerOptions = Values<typeof layerSettings>;
type LayerArguments = Trailing<
  typeof layerSettings,
  ["dModel", "nhead", "dimFeedforward", "dropout", "activation"]
>;

/** Makes the submodules of a layer from its options. */
export function partsOf({
  dModel,
  nhead,
  dimFeedforward,
  dropout,
  layerNormEps,
  batchFirst,
  bias,
  device,
  dtype,
}: LayerOptions) {
  const common = { bias, device, dtype };
  return {
    attention: () => new MultiheadAttention(dModel, nhead, { dropout, batchFirst, ...common }),
    widening: () => new Linear(dModel, dimFeedforward, common),
    narrowing: () => new Linear(dimFeedforward, dModel, common),
    norm: () => new LayerNorm(dModel, { eps: layerNormEps, ...common }),
    dropout: () => new Dropout(dropout),
  };
}

function activate(activation: Activation, input: Tensor): Tensor {
  if (activation instanceof Module) return activation.forward(input) as Tensor;
  return (typeof activation === "string" ? { relu, gelu }[activation] : activation)(input);
}

function feedForward(layer: TransformerEncoderLayer | TransformerDecoderLayer, input: Tensor): Tensor {
  return layer.linear2.forward(
    layer.dropout.forward(activate(layer.activation, layer.linear1.forward(input))),
  );
}

/** Adds a block's result to its input, with the norm before the block or after the sum. */
function residual(
  input: Tensor,
  normFirst: boolean,
  norm: LayerNorm,
  dropout: Dropout,
  block: (x: Tensor) => Tensor,
): Tensor {
  const sum = input.add(dropout.forward(block(normFirst ? norm.forward(input) : input)));
  return normFirst ? sum : norm.forward(sum);
}

const encoding = { srcMask: optionalTensor, srcKeyPaddingMask: optionalTensor, isCausal: flag(false) };

export class TransformerEncoderLayer extends Module {
  selfAttn: MultiheadAttention;
  linear1: Linear;
  dropout: Dropout;
  linear2: Linear;
  norm1: LayerNorm;
  norm2: LayerNorm;
  dropout1: Dropout;
  dropout2: Dropout;
  activation: Activation;
  readonly normFirst: boolean;

  constructor(...args: LayerArguments) {
    super();
    const options = readSettings("TransformerEncoderLayer", layerSettings, args);
    const { attention, widening, narrowing, norm, dropout } = partsOf(options);
    this.selfAttn = attention();
    [this.linear1, this.dropout, this.linear2] = [widening(), dropout(), narrowing()];
    [this.norm1, this.norm2] = [norm(), norm()];
    [this.dropout1, this.dropout2] = [dropout(), dropout()];
    this.activation = options.activation;
    this.normFirst = options.normFirst;
  }

  forward(src: Tensor, ...args: Trailing<typeof encoding, ["srcMask", "srcKeyPaddingMask"]>): Tensor {
    const { srcMask, srcKeyPaddingMask, isCausal } = readSettings("the layer's forward()", encoding, args);
    const masks = { attnMask: srcMask, keyPaddingMask: srcKeyPaddingMask, isCausal, needWeights: false };
    const attended = residual(
      src,
      this.normFirst,
      this.norm1,
      this.dropout1,
      (x) => this.selfAttn.forward(x, x, x, masks)[0],
    );
    return residual(attended, this.normFirst, this.norm2, this.dropout2, (x) => feedForward(this, x));
  }
}

export const decoding = {
  tgtMask: optionalTensor,
  memoryMask: optionalTensor,
  tgtKeyPaddingMask: optionalTensor,
  memoryKeyPaddingMask: optionalTensor,
  tgtIsCausal: flag(false),
  memoryIsCausal: flag(false),
};
export type DecodingArguments = Trailing<typeof decoding, ["tgtMask", "memoryMask"]>;

export class TransformerDecoderLayer extends Module {
  selfAttn: MultiheadAttention;
  multiheadAttn: MultiheadAttention;
  linear1: Linear;
  dropout: Dropout;
  linear2: Linear;
  norm1: LayerNorm;
  norm2: LayerNorm;
  norm3: LayerNorm;
  dropout1: Dropout;
  dropout2: Dropout;
  dropout3: Dropout;
  activation: Activation;
  readonly normFirst: boolean;

  constructor(...args: LayerArguments) {
    super();
    const options = readSettings("TransformerDecoderLayer", layerSettings, args);
    const { attention, widening, narrowing, norm, dropout } = partsOf(options);
    [this.selfAttn, this.multiheadAttn] = [attention(), attention()];
    [this.linear1, this.dropout, this.linear2] = [widening(), dropout(), narrowing()];
    [this.norm1, this.norm2, this.norm3] = [norm(), norm(), norm()];
    [this.dropout1, this.dropout2, this.dropout3] = [dropout(), dropout(), dropout()];
    this.activation = options.activation;
    this.normFirst = options.normFirst;
  }

  forward(tgt: Tensor, memory: Tensor, ...args: DecodingArguments): Tensor {
    const given = readSettings("the layer's forward()", decoding, args);
    const own = {
      attnMask: given.tgtMask,
      keyPaddingMask: given.tgtKeyPaddingMask,
      isCausal: given.tgtIsCausal,
    };
    const other = {
      attnMask: given.memoryMask,
      keyPaddingMask: given.memoryKeyPaddingMask,
      isCausal: given.memoryIsCausal,
    };
    const toSelf = (x: Tensor) => this.selfAttn.forward(x, x, x, { ...own, needWeights: false })[0];
    const toMemory = (x: Tensor) =>
      this.multiheadAttn.forward(x, memory, memory, { ...other, needWeights: false })[0];
    const attended = residual(tgt, this.normFirst, this.norm1, this.dropout1, toSelf);
    const informed = residual(attended, this.normFirst, this.norm2, this.dropout2, toMemory);
    return residual(informed, this.normFirst, this.norm3, this.dropout3, (x) => feedForward(this, x));
  }
}
