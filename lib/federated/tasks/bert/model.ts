/** BERT and RoBERTa with a masked-language head. The modules nest as in `transformers`, to have the same keys. */
import { arange, loadSafetensors, nn, type Tensor, zeros } from "../../../torch/index.js";
import type { Architecture } from "./folder.js";

const { dropout, gelu, linear, relu, scaledDotProductAttention } = nn.functional;

const ACTIVATIONS = {
  gelu: (x: Tensor) => gelu(x),
  gelu_new: (x: Tensor) => gelu(x, { approximate: "tanh" }),
  relu: (x: Tensor) => relu(x),
};

const nest = (modules: Record<string, nn.Module>) => new nn.ModuleDict(modules);

class Embeddings extends nn.Module {
  readonly wordEmbeddings: nn.Embedding;
  readonly positionEmbeddings: nn.Embedding;
  readonly tokenTypeEmbeddings: nn.Embedding;
  readonly LayerNorm: nn.LayerNorm;

  constructor(private readonly shape: Architecture) {
    super();
    const { words, width, positions, tokenTypes, padId, eps } = shape;
    this.wordEmbeddings = new nn.Embedding(words, width, { paddingIdx: padId });
    this.positionEmbeddings = new nn.Embedding(positions, width);
    this.tokenTypeEmbeddings = new nn.Embedding(tokenTypes, width);
    this.LayerNorm = new nn.LayerNorm([width], { eps });
  }

  forward(ids: Tensor): Tensor {
    const { family, padId } = this.shape;
    const isToken = ids.ne(padId).long();
    const positions =
      family === "roberta"
        ? isToken.cumsum(1).mul(isToken).add(BigInt(padId))
        : arange(ids.size(1), { dtype: "int64", device: ids.device });
    const sum = this.wordEmbeddings
      .forward(ids)
      .add(this.tokenTypeEmbeddings.weight.select(0, 0))
      .add(this.positionEmbeddings.forward(positions));
    return dropout(this.LayerNorm.forward(sum), this.shape.dropout, this.training);
  }
}

class SelfAttention extends nn.Module {
  readonly query: nn.Linear;
  readonly key: nn.Linear;
  readonly value: nn.Linear;

  constructor(private readonly shape: Architecture) {
    super();
    const project = () => new nn.Linear(shape.width, shape.width);
    [this.query, this.key, this.value] = [project(), project(), project()];
  }

  forward(x: Tensor, attnMask: Tensor): Tensor {
    const byHead = (layer: nn.Linear) =>
      layer.forward(x).unflatten(2, [this.shape.heads, -1]).transpose(1, 2);
    const options = { attnMask, dropoutP: this.training ? this.shape.attentionDropout : 0 };
    const mixed = scaledDotProductAttention(
      byHead(this.query),
      byHead(this.key),
      byHead(this.value),
      options,
    );
    return mixed.transpose(1, 2).flatten(2);
  }
}

/** Projects a sublayer's result, adds the sublayer's input, and normalizes. */
class Residual extends nn.Module {
  readonly dense: nn.Linear;
  readonly LayerNorm: nn.LayerNorm;

  constructor(
    inputs: number,
    private readonly shape: Architecture,
  ) {
    super();
    this.dense = new nn.Linear(inputs, shape.width);
    this.LayerNorm = new nn.LayerNorm([shape.width], { eps: shape.eps });
  }

  forward(result: Tensor, input: Tensor): Tensor {
    return this.LayerNorm.forward(
      dropout(this.dense.forward(result), this.shape.dropout, this.training).add(input),
    );
  }
}

class Layer extends nn.Module {
  readonly attention: nn.ModuleDict;
  readonly intermediate: nn.ModuleDict;
  readonly output: Residual;

  constructor(private readonly shape: Architecture) {
    super();
    this.attention = nest({ self: new SelfAttention(shape), output: new Residual(shape.width, shape) });
    this.intermediate = nest({ dense: new nn.Linear(shape.width, shape.innerWidth) });
    this.output = new Residual(shape.innerWidth, shape);
  }

  forward(input: Tensor, mask: Tensor): Tensor {
    const x: Tensor = this.attention
      .get("output")
      .forward(this.attention.get("self").forward(input, mask), input);
    return this.output.forward(
      ACTIVATIONS[this.shape.activation](this.intermediate.get("dense").forward(x)),
      x,
    );
  }
}

export class MaskedLanguageModel extends nn.Module {
  // Private fields are not registered as modules, so the constructor can register them under transformers' names.
  readonly #embeddings: Embeddings;
  readonly #layers: Layer[];
  readonly #head: {
    dense: nn.Linear;
    activate: (x: Tensor) => Tensor;
    norm: nn.LayerNorm;
    bias: nn.Parameter;
  };

  constructor(shape: Architecture) {
    super();
    const { family, width, words, eps } = shape;
    this.#embeddings = new Embeddings(shape);
    this.#layers = Array.from({ length: shape.layers }, () => new Layer(shape));
    this.addModule(
      family,
      nest({ embeddings: this.#embeddings, encoder: nest({ layer: new nn.ModuleList(this.#layers) }) }),
    );

    const [dense, norm] = [new nn.Linear(width, width), new nn.LayerNorm([width], { eps })];
    const isBert = family === "bert";
    const head = isBert
      ? nest({ transform: nest({ dense, LayerNorm: norm }) })
      : nest({ dense, layer_norm: norm });
    const bias = head.registerParameter("bias", new nn.Parameter(zeros([words])));
    this.addModule(isBert ? "cls" : "lm_head", isBert ? nest({ predictions: head }) : head);
    this.#head = { dense, norm, bias, activate: ACTIVATIONS[isBert ? shape.activation : "gelu"] };
  }

  /** The logits at the places that `wanted` marks: over a whole vocabulary, the others would cost most of a step. */
  forward(ids: Tensor, attended: Tensor, wanted: Tensor): Tensor {
    const mask = attended.get(":", null, null, ":");
    const states = this.#layers.reduce((x, layer) => layer.forward(x, mask), this.#embeddings.forward(ids));
    const { dense, activate, norm, bias } = this.#head;
    return linear(
      norm.forward(activate(dense.forward(states.get(wanted)))),
      this.#embeddings.wordEmbeddings.weight,
      bias,
    );
  }
}

export async function loadMaskedLanguageModel(
  shape: Architecture,
  weights: string,
): Promise<MaskedLanguageModel> {
  const model = new MaskedLanguageModel(shape);
  // The first BERT checkpoints have TensorFlow's names for a norm's parameters.
  const state = Object.entries(await loadSafetensors(weights)).map(([key, tensor]) => [
    key.replace(/\.gamma$/, ".weight").replace(/\.beta$/, ".bias"),
    tensor,
  ]);
  // A checkpoint may also hold a pooler, another head, or a copy of the tied weights.
  const { missingKeys } = model.loadStateDict(Object.fromEntries(state), { strict: false });
  if (missingKeys.length === 0) return model;
  throw new Error(
    `${weights} is not a masked language model: it lacks ${missingKeys.length} tensors, such as ${missingKeys[0]}.`,
  );
}
