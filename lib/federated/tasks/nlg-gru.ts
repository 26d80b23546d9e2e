/** Next-word prediction with a GRU whose output layer is its embedding. */
import { isTensor, nn, type Tensor, zeros } from "../../torch/index.js";
import type { FederatedTask, TaskConfig } from "../task.js";
import { forEachSplit, padded } from "./shared.js";
import { UNKNOWN_WORD, Vocabulary } from "./vocabulary.js";

const { crossEntropy, linear, pad } = nn.functional;

const PADDING = -1;

class GruLanguageModel extends nn.Module {
  readonly embedding: nn.Embedding;
  readonly gru: nn.GRU;
  readonly squeeze: nn.Linear;
  readonly outputBias: nn.Parameter;

  constructor(words: number, width: number, hidden: number) {
    super();
    this.embedding = new nn.Embedding(words, width);
    this.gru = new nn.GRU(width, hidden, { batchFirst: true });
    this.squeeze = new nn.Linear(hidden, width, { bias: false });
    this.outputBias = new nn.Parameter(zeros([words]));
    nn.init.uniform_(this.embedding.weight, -Math.sqrt(3 / width), Math.sqrt(3 / width));
  }

  /** The logits for each word that is not padding, from the words before it, and those words. */
  forward(sentences: Tensor): [logits: Tensor, words: Tensor] {
    const isWord = sentences.ne(PADDING);
    const [after] = this.gru.forward(this.embedding.forward(sentences.clampMin(0)));
    // One step later, so that the zero state predicts the first word.
    const before = pad(after, [0, 0, 1, -1]);
    const logits = linear(this.squeeze.forward(before.get(isWord)), this.embedding.weight, this.outputBias);
    return [logits, sentences.get(isWord)];
  }
}

export function nlgGru(config: TaskConfig): FederatedTask<GruLanguageModel, [sentences: Tensor]> {
  const size = (key: string, fallback: number) => config.model.integer(key, { min: 1 }) ?? fallback;
  const [words, width, hidden] = [
    size("vocab_size", 10_000),
    size("embed_dim", 160),
    size("hidden_dim", 512),
  ];
  const unknownCanBeRight = config.model.boolean("OOV_correct") ?? false;
  const readers = forEachSplit(config, (section) => {
    const vocabulary = new Vocabulary(
      section.path("vocab_dict") ?? config.data.train.path("vocab_dict"),
      words,
    );
    if (vocabulary.excess > 0) {
      section.warn("vocab_dict", `has ${vocabulary.excess} words beyond vocab_size, which count as unknown.`);
    }
    return { vocabulary, maxWords: section.integer("max_num_words", { min: 1 }) ?? 25 };
  });

  return {
    model: () => new GruLanguageModel(words, width, hidden),
    loss: (model, [sentences]) => crossEntropy(...model.forward(sentences)),
    metrics(model, [sentences]) {
      const [logits, targets] = model.forward(sentences);
      const isRight = logits.argmax(1).eq(targets);
      const counted = unknownCanBeRight ? isRight : isRight.logicalAnd(targets.ne(UNKNOWN_WORD));
      return { loss: crossEntropy(logits, targets), acc: counted.float().mean() };
    },
    dataset({ x }, split) {
      const { vocabulary, maxWords } = readers[split];
      const sentences = (isTensor(x) ? x.toArray<number[]>() : x)
        .map((sentence) => vocabulary.encode(sentence).slice(0, maxWords))
        .filter(({ length }) => length > 0);
      return {
        length: sentences.length,
        getBatch: (indices) => [
          padded(
            indices.map((index) => sentences[index]!),
            PADDING,
          ),
        ],
      };
    },
    size: ([sentences]) => sentences.ne(PADDING).sum().item(),
  };
}
