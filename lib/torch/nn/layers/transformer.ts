import { full } from "../../generated/functions.js";
import {
  count,
  flag,
  integer,
  optional,
  type Options,
  optionalTensor,
  factorySettings,
  readSettings,
  type Trailing,
} from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { xavierUniform_ } from "../init.js";
import { checkModule, Module } from "../module.js";
import { deepCopy } from "../utils/deep-copy.js";
import { ModuleList } from "./containers.js";
import {
  blockSettings,
  decoding,
  type DecodingArguments,
  partsOf,
  TransformerDecoderLayer,
  TransformerEncoderLayer,
} from "./transformer-layers.js";

const stacking = { numLayers: count, norm: optional<Module>(checkModule) };

/** Copies of one layer, which all start with its weights, and then an optional norm. */
abstract class Stack<Layer extends Module> extends Module {
  layers: ModuleList<Layer>;
  norm: Module | null;

  constructor(layer: Layer, ...args: Trailing<typeof stacking, ["numLayers", "norm"]>) {
    super();
    checkModule("the layer", layer);
    const { numLayers, norm } = readSettings(new.target.name, stacking, args);
    this.layers = new ModuleList(Array.from({ length: numLayers }, () => deepCopy(layer)));
    this.norm = norm;
  }

  protected through(input: Tensor, run: (layer: Layer, x: Tensor) => Tensor): Tensor {
    let output = input;
    for (const layer of this.layers) output = run(layer, output);
    return this.norm ? (this.norm.forward(output) as Tensor) : output;
  }
}

const encoding = { mask: optionalTensor, srcKeyPaddingMask: optionalTensor, isCausal: flag(false) };

export class TransformerEncoder extends Stack<TransformerEncoderLayer> {
  forward(src: Tensor, ...args: Trailing<typeof encoding, ["mask", "srcKeyPaddingMask"]>): Tensor {
    const { mask, ...rest } = readSettings("TransformerEncoder's forward()", encoding, args);
    return this.through(src, (layer, x) => layer.forward(x, mask, rest));
  }
}

export class TransformerDecoder extends Stack<TransformerDecoderLayer> {
  forward(tgt: Tensor, memory: Tensor, ...args: DecodingArguments): Tensor {
    return this.through(tgt, (layer, x) => layer.forward(x, memory, ...args));
  }
}

const whole = {
  dModel: integer(512, 1),
  nhead: integer(8, 1),
  numEncoderLayers: integer(6, 1),
  numDecoderLayers: integer(6, 1),
  ...blockSettings,
};
const translating = {
  srcMask: optionalTensor,
  ...decoding,
  srcKeyPaddingMask: optionalTensor,
  srcIsCausal: flag(false),
};

export class Transformer extends Module {
  encoder: TransformerEncoder;
  decoder: TransformerDecoder;

  /** A mask that hides from each position those after it. */
  static generateSquareSubsequentMask(size: number, options?: Options<typeof factorySettings>): Tensor {
    const where = readSettings("generateSquareSubsequentMask()", factorySettings, [options]);
    return full([size, size], -Infinity, where).triu(1);
  }

  constructor(
    ...args: Trailing<
      typeof whole,
      ["dModel", "nhead", "numEncoderLayers", "numDecoderLayers", "dimFeedforward", "dropout"]
    >
  ) {
    super();
    const { numEncoderLayers, numDecoderLayers, ...options } = readSettings("Transformer", whole, args);
    const { norm } = partsOf(options);
    this.encoder = new TransformerEncoder(new TransformerEncoderLayer(options), numEncoderLayers, norm());
    this.decoder = new TransformerDecoder(new TransformerDecoderLayer(options), numDecoderLayers, norm());
    for (const parameter of this.parameters()) if (parameter.ndim > 1) xavierUniform_(parameter);
  }

  forward(
    src: Tensor,
    tgt: Tensor,
    ...args: Trailing<typeof translating, ["srcMask", "tgtMask", "memoryMask"]>
  ): Tensor {
    const { srcMask, srcKeyPaddingMask, srcIsCausal, ...rest } = readSettings(
      "Transformer's forward()",
      translating,
      args,
    );
    const memory = this.encoder.forward(src, srcMask, { srcKeyPaddingMask, isCausal: srcIsCausal });
    return this.decoder.forward(tgt, memory, rest);
  }
}
