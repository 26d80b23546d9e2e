/** Masked language modelling with a pretrained BERT or RoBERTa. */
import { isin, isTensor, nn, rand, randintLike, type Tensor, tensor, where } from "../../torch/index.js";
import { describe } from "../../support/validation/arguments.js";
import type { Samples } from "../data/user.js";
import type { FederatedTask, TaskConfig } from "../task.js";
import { findModel, readArchitecture } from "./bert/folder.js";
import { loadMaskedLanguageModel, type MaskedLanguageModel } from "./bert/model.js";
import { loadTokenizer } from "./bert/tokenizer.js";
import { BUILT_IN, type WithExtras } from "./built-in.js";
import { forEachSplit, lossAndAccuracy, padded } from "./shared.js";

/** `chosen` marks the tokens to predict, and `targets` lists them. */
type Masked = [ids: Tensor, attended: Tensor, chosen: Tensor, targets: Tensor];

/** Of the chosen tokens, these shares are masked and swapped for another. The rest stay as they are. */
const [MASKED, SWAPPED] = [0.8, 0.1];

function linesOf(samples: Samples): string[] {
  const lines = isTensor(samples) ? [samples] : samples.flat();
  const other = lines.findIndex((line) => typeof line !== "string");
  if (other >= 0) throw new TypeError(`It has ${describe(lines[other])} where text should be.`);
  return lines as string[];
}

function chunks(ids: number[], length: number): number[][] {
  return Array.from({ length: Math.ceil(ids.length / length) }, (_, n) =>
    ids.slice(n * length, (n + 1) * length),
  );
}

/**
 * FLUTE holds the model of `transformers` under "model". Its decoder is tied to the embedding and the head's bias,
 * and a saved file may have either name of such a pair, or both.
 */
function renameTensor(name: string, family: string): string | undefined {
  if (/\.(position_ids|token_type_ids)$|\b(pooler|seq_relationship)\./.test(name)) return undefined;
  return name
    .replace(/^model\./, "")
    .replace(/^.*\.decoder\.weight$/, `${family}.embeddings.word_embeddings.weight`)
    .replace(/\.decoder\.bias$/, ".bias");
}

export async function mlmBert(
  config: TaskConfig,
): Promise<WithExtras<FederatedTask<MaskedLanguageModel, Masked>>> {
  const bert = config.model.section("BERT");
  const [modelSection, training] = [bert.section("model"), bert.section("training")];
  if (modelSection.boolean("adapter")) modelSection.fail("adapter", "is not supported. Remove it.");
  const files = findModel(config, modelSection);
  const shape = readArchitecture(files.config);
  const tokenizer = await loadTokenizer(files, shape.family);
  const labelSmoothing = training.number("label_smoothing_factor", { min: 0, max: 1 }) ?? 0;

  const longest = shape.positions - shape.firstPosition;
  const readers = forEachSplit(config, (section) => {
    const length =
      section.integer("max_seq_length", { min: 3 }) ??
      training.integer("max_seq_length", { min: 3 }) ??
      longest;
    if (length > longest)
      section.warn("max_seq_length", `is more than the model's ${longest}, which is used instead.`);
    return {
      length: Math.min(length, longest),
      byLine:
        section.boolean("process_line_by_line") ?? modelSection.boolean("process_line_by_line") ?? false,
      chance: section.number("mlm_probability", { above: 0, max: 1 }) ?? 0.15,
      minWords: section.integer("min_words_per_utt", { min: 0 }) ?? 5,
      maxLines: section.integer("max_samples_per_user", { min: -1 }) ?? -1,
    };
  });

  function mask(rows: number[][], chance: number): Masked {
    const attended = padded(rows, -1).ge(0);
    const ids = padded(rows, shape.padId);
    const isSpecial = isin(ids, tensor([...tokenizer.specialIds], { dtype: "int64" }));
    const draws = rand(ids.shape).maskedFill_(isSpecial.logicalOr(attended.logicalNot()), 2);
    // The lowest draw is always chosen, since a batch with nothing to predict has no loss.
    const chosen = draws.le(Math.max(chance, draws.min().item()));
    const treatment = rand(ids.shape);
    const corrupted = where(treatment.lt(MASKED + SWAPPED), randintLike(ids, shape.words), ids).maskedFill_(
      treatment.lt(MASKED),
      tokenizer.maskId,
    );
    return [where(chosen, corrupted, ids), attended, chosen, ids.get(chosen)];
  }

  return {
    model: () => loadMaskedLanguageModel(shape, files.weights),
    loss: (model, [ids, attended, chosen, targets]) =>
      nn.functional.crossEntropy(model.forward(ids, attended, chosen), targets, { labelSmoothing }),
    metrics: (model, [ids, attended, chosen, targets]) =>
      lossAndAccuracy(model.forward(ids, attended, chosen), targets),
    dataset({ x }, split) {
      const { length, byLine, chance, minWords, maxLines } = readers[split];
      const lines = linesOf(x).filter((line) => (line.match(/\S+/g)?.length ?? 0) >= minWords);
      const encoded = (maxLines < 0 ? lines : lines.slice(0, maxLines)).map((line) => tokenizer.encode(line));
      const cut = (ids: number[]) => (ids.length > length ? [...ids.slice(0, length - 1), ids.at(-1)!] : ids);
      const rows = (byLine ? encoded.map(cut) : chunks(encoded.flat(), length)).filter((ids) =>
        ids.some((id) => !tokenizer.specialIds.has(id)),
      );
      return {
        length: rows.length,
        getBatch: (indices) =>
          mask(
            indices.map((index) => rows[index]!),
            chance,
          ),
      };
    },
    size: ([, attended]) => attended.sum().item(),
    [BUILT_IN]: { renameTensor: (name) => renameTensor(name, shape.family) },
  };
}
