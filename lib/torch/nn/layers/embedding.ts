import { noGrad } from "../../grad-mode.js";
import {
  count,
  factorySettings,
  optionalTensor,
  readSettings,
  type Trailing,
  type Values,
} from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { bagSettings, embeddingBag } from "../functional/embedding-bag.js";
import { embedding, embeddingSettings, paddingRow } from "../functional/embedding.js";
import { normal_ } from "../init.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";

const settings = { numEmbeddings: count, embeddingDim: count, ...embeddingSettings, ...factorySettings };

const bag = { numEmbeddings: count, embeddingDim: count, ...bagSettings, ...factorySettings };
const perCall = { offsets: optionalTensor, perSampleWeights: optionalTensor };

abstract class LookupTable extends Module {
  readonly numEmbeddings: number;
  readonly embeddingDim: number;
  /** The row that starts as zeros and gets no gradient. */
  readonly paddingIdx: number | null;
  readonly maxNorm: number | null;
  readonly normType: number;
  readonly scaleGradByFreq: boolean;
  weight: Parameter;

  constructor({ numEmbeddings, embeddingDim, ...options }: Values<typeof settings>) {
    super();
    this.numEmbeddings = numEmbeddings;
    this.embeddingDim = embeddingDim;
    this.paddingIdx = options.paddingIdx === null ? null : paddingRow(options.paddingIdx, numEmbeddings);
    this.maxNorm = options.maxNorm;
    this.normType = options.normType;
    this.scaleGradByFreq = options.scaleGradByFreq;
    this.weight = emptyParameter([numEmbeddings, embeddingDim], options);
    this.resetParameters();
  }

  resetParameters(): void {
    const { weight, paddingIdx } = this;
    normal_(weight);
    if (paddingIdx !== null) noGrad(() => weight.select(0, paddingIdx).zero_());
  }
}

export class Embedding extends LookupTable {
  constructor(...args: Trailing<typeof settings, ["numEmbeddings", "embeddingDim", "paddingIdx"]>) {
    super(readSettings("Embedding", settings, args));
  }

  forward(input: Tensor): Tensor {
    const { paddingIdx, maxNorm, normType, scaleGradByFreq } = this;
    return embedding(input, this.weight, { paddingIdx, maxNorm, normType, scaleGradByFreq });
  }
}

/** An embedding and a mean, sum or maximum over each bag, without the rows in between. */
export class EmbeddingBag extends LookupTable {
  readonly mode: "mean" | "sum" | "max";
  readonly includeLastOffset: boolean;

  constructor(...args: Trailing<typeof bag, ["numEmbeddings", "embeddingDim"]>) {
    const options = readSettings("EmbeddingBag", bag, args);
    super(options);
    this.mode = options.mode;
    this.includeLastOffset = options.includeLastOffset;
  }

  forward(input: Tensor, ...args: Trailing<typeof perCall, ["offsets", "perSampleWeights"]>): Tensor {
    const { paddingIdx, maxNorm, normType, scaleGradByFreq, mode, includeLastOffset } = this;
    const own = { paddingIdx, maxNorm, normType, scaleGradByFreq, mode, includeLastOffset };
    return embeddingBag(input, this.weight, { ...own, ...readSettings("EmbeddingBag", perCall, args) });
  }
}
