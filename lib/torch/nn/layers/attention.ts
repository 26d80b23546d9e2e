import { invalidArgument } from "../../../support/validation/arguments.js";
import { full, zerosLike } from "../../generated/functions.js";
import {
  count,
  flag,
  integer,
  optional,
  optionalTensor,
  factorySettings,
  readSettings,
  real,
  type Trailing,
  type Values,
} from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";
import { scaledDotProductAttention } from "../functional/attention.js";
import { dropout } from "../functional/dropout.js";
import { linear } from "../functional/layers.js";
import { xavierUniform_, zeros_ } from "../init.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";
import { checkMultiple, checkShape } from "../sizes.js";
import { Linear } from "./linear.js";

const width = optional<number>(integer(1, 1).check);
const settings = {
  embedDim: count,
  numHeads: count,
  dropout: real(0, 0, 1),
  bias: flag(true),
  kdim: width,
  vdim: width,
  batchFirst: flag(false),
  ...factorySettings,
};
const call = {
  keyPaddingMask: optionalTensor,
  needWeights: flag(true),
  attnMask: optionalTensor,
  averageAttnWeights: flag(true),
  isCausal: flag(false),
};

type Attended = [output: Tensor, weights: Tensor | null];

/** A mask as what to add to the scores. In a boolean one, true hides a key. */
function additive(name: string, mask: Tensor, { dtype }: Tensor): Tensor {
  if (mask.dtype === "bool") return zerosLike(mask, { dtype }).maskedFill_(mask, -Infinity);
  if (!mask.isFloatingPoint()) throw invalidArgument(`the dtype of ${name}`, "bool or a float", mask.dtype);
  return mask;
}

/** All the masks as one that broadcasts over `[batch, heads, queries, keys]`. */
function joinMasks(
  q: Tensor,
  keys: number,
  { attnMask, keyPaddingMask, isCausal }: Values<typeof call>,
): Tensor | null {
  const [batch, heads, queries] = q.shape as [number, number, number];
  let mask = isCausal ? full([queries, keys], -Infinity, { dtype: q.dtype, device: q.device }).triu(1) : null;
  if (attnMask) {
    const perHead = attnMask.ndim === 3;
    checkShape("attnMask", attnMask, perHead ? [batch * heads, queries, keys] : [queries, keys]);
    mask = additive("attnMask", perHead ? attnMask.unflatten(0, [batch, heads]) : attnMask, q);
  }
  if (!keyPaddingMask) return mask;
  checkShape("keyPaddingMask", keyPaddingMask, [batch, keys]);
  const padding = additive("keyPaddingMask", keyPaddingMask, q).view(batch, 1, 1, keys);
  return mask ? mask.add(padding) : padding;
}

export class MultiheadAttention extends Module {
  readonly embedDim: number;
  readonly numHeads: number;
  readonly kdim: number;
  readonly vdim: number;
  readonly batchFirst: boolean;
  dropout: number;
  /** The three projections stacked, if queries, keys and values are equally wide. */
  inProjWeight: Parameter | null = null;
  qProjWeight: Parameter | null = null;
  kProjWeight: Parameter | null = null;
  vProjWeight: Parameter | null = null;
  inProjBias: Parameter | null;
  outProj: Linear;

  constructor(...args: Trailing<typeof settings, ["embedDim", "numHeads", "dropout"]>) {
    super();
    const { embedDim, numHeads, dropout, bias, kdim, vdim, batchFirst, ...where } = readSettings(
      "MultiheadAttention",
      settings,
      args,
    );
    checkMultiple("embedDim", embedDim, "numHeads", numHeads);
    this.embedDim = embedDim;
    this.numHeads = numHeads;
    this.kdim = kdim ?? embedDim;
    this.vdim = vdim ?? embedDim;
    this.batchFirst = batchFirst;
    this.dropout = dropout;

    // The output projection draws its random numbers first, as in PyTorch.
    this.outProj = new Linear(embedDim, embedDim, { bias, ...where });
    if (this.outProj.bias) zeros_(this.outProj.bias);
    const projection = (...shape: number[]) => xavierUniform_(emptyParameter(shape, where));
    if (this.kdim === embedDim && this.vdim === embedDim) {
      this.inProjWeight = projection(3 * embedDim, embedDim);
    } else {
      this.qProjWeight = projection(embedDim, embedDim);
      this.kProjWeight = projection(embedDim, this.kdim);
      this.vProjWeight = projection(embedDim, this.vdim);
    }
    this.inProjBias = bias ? zeros_(emptyParameter([3 * embedDim], where)) : null;
  }

  /** `needWeights: false` is faster. `isCausal` hides later keys; with an `attnMask`, it promises that the mask does just that. */
  forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    ...args: Trailing<typeof call, ["keyPaddingMask"]>
  ): Attended {
    const options = readSettings("MultiheadAttention's forward()", call, args);
    checkTensor("query", query);
    const batchDim = this.batchFirst ? 0 : 1;
    if (query.ndim !== 2) return this.attend(query, key, value, options);

    const [q, k, v] = [query, key, value].map((input) => input.unsqueeze(batchDim));
    const keyPaddingMask = options.keyPaddingMask?.unsqueeze(0) ?? null;
    const [output, weights] = this.attend(q!, k!, v!, { ...options, keyPaddingMask });
    return [output.squeeze(batchDim), weights?.squeeze(0) ?? null];
  }

  private attend(query: Tensor, key: Tensor, value: Tensor, options: Values<typeof call>): Attended {
    checkShape("query", query, [null, null, this.embedDim]);
    checkShape(
      "key",
      key,
      this.batchFirst ? [query.size(0), null, this.kdim] : [null, query.size(1), this.kdim],
    );
    checkShape("value", value, [key.size(0), key.size(1), this.vdim]);
    const [q, k, v] = this.project(query, key, value).map((projected) =>
      projected.unflatten(2, [this.numHeads, -1]).permute(this.batchFirst ? [0, 2, 1, 3] : [1, 2, 0, 3]),
    ) as [Tensor, Tensor, Tensor];
    const dropoutP = this.training ? this.dropout : 0;

    if (!options.needWeights) {
      const isCausal = options.isCausal && options.keyPaddingMask === null;
      const attnMask = isCausal ? null : joinMasks(q, k.size(2), options);
      return [this.joinHeads(scaledDotProductAttention(q, k, v, { attnMask, dropoutP, isCausal })), null];
    }
    const mask = joinMasks(q, k.size(2), options);
    const scores = q.mul(1 / Math.sqrt(q.size(-1))).matmul(k.mT);
    const weights = dropout((mask ? scores.add(mask) : scores).softmax(-1), dropoutP);
    return [this.joinHeads(weights.matmul(v)), options.averageAttnWeights ? weights.mean(1) : weights];
  }

  private project(...inputs: [query: Tensor, key: Tensor, value: Tensor]): Tensor[] {
    const { inProjWeight, inProjBias } = this;
    if (inProjWeight && new Set(inputs).size === 1)
      return linear(inputs[0], inProjWeight, inProjBias).chunk(3, -1);
    const weights = inProjWeight?.chunk(3) ?? [this.qProjWeight, this.kProjWeight, this.vProjWeight];
    const biases = inProjBias?.chunk(3) ?? [];
    return inputs.map((input, index) => linear(input, weights[index]!, biases[index]));
  }

  /** The result is laid out sequence first, as in PyTorch, so that a later dropout drops the same elements. */
  private joinHeads(heads: Tensor): Tensor {
    const output = this.outProj.forward(heads.permute(2, 0, 1, 3).contiguous().flatten(2));
    return this.batchFirst ? output.transpose(0, 1) : output;
  }
}
