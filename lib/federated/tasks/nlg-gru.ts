/** Next-word prediction with a GRU whose output layer is its embedding. */
import { isTensor, nn, type Tensor, zeros } from "../../torch/index.js";
import type { User } from "../data/user.js";
import type { FederatedTask, Split, TaskConfig } from "../task.js";
import { warnOnRankZero } from "../warnings.js";
import { BUILT_IN, type WithExtras } from "./built-in.js";
import { forEachSplit, padded } from "./shared.js";
import { UNKNOWN_WORD, Vocabulary } from "./vocabulary.js";

const { crossEntropy, linear, pad } = nn.functional;

const PADDING = -1;

/** FLUTE's GRU is two linear layers, whose rows have the gates in PyTorch's order. */
const FLUTE_NAMES = new Map([
  ["embedding.table", "embedding.weight"],
  ["embedding.unembedding_bias", "output_bias"],
  ["rnn.w_ih.weight", "gru.weight_ih_l0"],
  ["rnn.w_ih.bias", "gru.bias_ih_l0"],
  ["rnn.w_hh.weight", "gru.weight_hh_l0"],
  ["rnn.w_hh.bias", "gru.bias_hh_l0"],
]);

/** Whether a vocabulary fits the data is judged by this many users, and this many sentences of each. */
const INSPECTED = 100;
/** Below 1, since even a vocabulary of single characters knows the punctuation, "a" and "I". */
const SUSPICIOUS_SHARE = 0.75;

function warnIfMostAreUnknown(vocabulary: Vocabulary, users: User[], split: Split): void {
  if (vocabulary.file === undefined) return;
  const stride = Math.ceil(users.length / INSPECTED);
  const samples = users.filter((_, index) => index % stride === 0).map((user) => user.read().x);
  const { count, unknown } = vocabulary.findUnknown(
    samples.flatMap((x) => (isTensor(x) ? [] : x.slice(0, INSPECTED))),
  );
  if (count === 0 || unknown.length < SUSPICIOUS_SHARE * count) return;
  warnOnRankZero(
    `The vocabulary ${vocabulary.file} lacks ${unknown.length} of ${count} words that were sampled from the ${split} data, ` +
      `such as ${JSON.stringify(unknown[0])}. They count as unknown. It should hold one word on each line, and nothing else.`,
  );
}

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

export function nlgGru(config: TaskConfig): WithExtras<FederatedTask<GruLanguageModel, [sentences: Tensor]>> {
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
    [BUILT_IN]: {
      renameTensor: (name) => FLUTE_NAMES.get(name) ?? name,
      inspectUsers: (users, split) => warnIfMostAreUnknown(readers[split].vocabulary, users, split),
    },
  };
}
