import { checkInteger } from "../../../validation/arguments.js";
import { noGrad } from "../../grad-mode.js";
import { placement, readSettings, type Trailing } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { embedding, embeddingSettings, paddingRow } from "../functional/embedding.js";
import { normal_ } from "../init.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";

const settings = { ...embeddingSettings, ...placement };

export class Embedding extends Module {
  /** The row that starts as zeros and gets no gradient. */
  readonly paddingIdx: number | null;
  readonly maxNorm: number | null;
  readonly normType: number;
  readonly scaleGradByFreq: boolean;
  weight: Parameter;

  constructor(
    readonly numEmbeddings: number,
    readonly embeddingDim: number,
    ...args: Trailing<typeof settings, ["paddingIdx"]>
  ) {
    super();
    checkInteger("numEmbeddings", numEmbeddings, 1);
    checkInteger("embeddingDim", embeddingDim, 1);
    const options = readSettings("Embedding", settings, args);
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

  forward(input: Tensor): Tensor {
    const { paddingIdx, maxNorm, normType, scaleGradByFreq } = this;
    return embedding(input, this.weight, { paddingIdx, maxNorm, normType, scaleGradByFreq });
  }
}
