/** Finds and reads a model's folder as Hugging Face saves it. Nothing is downloaded. */
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { ConfigContext, Section, type ConfigSection } from "../../config/section.js";
import { ConfigSource } from "../../config/source.js";
import { readText } from "../../data/text.js";
import type { TaskConfig } from "../../task.js";

export interface ModelFiles {
  config: string;
  weights: string;
  tokenizer: string;
  tokenizerConfig: string | undefined;
}

export type Architecture = ReturnType<typeof readArchitecture>;

/** Where Hugging Face's own tools would have put a download of `name`. */
function cachedFolders(name: string, cacheDir: string | undefined): string[] {
  const { HF_HUB_CACHE, HF_HOME = join(homedir(), ".cache/huggingface") } = process.env;
  return [cacheDir ?? [], HF_HUB_CACHE ?? join(HF_HOME, "hub")].flat().flatMap((cache) => {
    const repository = resolve(cache, `models--${name.replaceAll("/", "--")}`);
    const revision = join(repository, "refs/main");
    return existsSync(revision) ? join(repository, "snapshots", readText(revision).trim()) : [];
  });
}

export function findModel(config: TaskConfig, section: ConfigSection): ModelFiles {
  const [byPath, byName] = [section.string("model_name_or_path"), section.string("model_name")];
  const key = byPath ? "model_name_or_path" : "model_name";
  const name = byPath ?? byName ?? section.missing(key);
  const folders = [name, `models/${name}`, ...cachedFolders(name, section.string("cache_dir"))];
  const folder =
    folders.find((candidate) => config.findFile(join(candidate, "config.json"))) ??
    section.fail(
      key,
      `is "${name}", but neither dataPath nor Hugging Face's cache has a folder of that name with a config.json. ` +
        `Get it with: hf download ${name}`,
    );
  const find = (file: string) => config.findFile(join(folder, file));
  const need = (file: string) =>
    find(file) ?? section.fail(key, `leads to the folder ${folder}, which has no ${file}.`);
  return {
    config: need("config.json"),
    weights: need("model.safetensors"),
    tokenizer: need("tokenizer.json"),
    tokenizerConfig: find("tokenizer_config.json"),
  };
}

export function readArchitecture(file: string) {
  // JSON is YAML, so a bad value here is reported as one in the run's own config is.
  const json = new Section(
    new ConfigContext(new ConfigSource({ file, text: readText(file), overrides: {} }), "."),
  );
  const size = (key: string) => json.integer(key, { min: 1 }) ?? json.missing(key);
  const chance = (key: string) => json.number(key, { min: 0, max: 1 }) ?? 0.1;
  const family = json.choice("model_type", ["bert", "roberta"]) ?? json.missing("model_type");
  json.choice("position_embedding_type", ["absolute"]);
  json.refuse("is_decoder", "a decoder");
  if (json.boolean("tie_word_embeddings") === false) json.fail("tie_word_embeddings", "must be true.");
  if (size("hidden_size") % size("num_attention_heads") !== 0) {
    json.fail("hidden_size", "must be a multiple of num_attention_heads.");
  }
  const padId = json.integer("pad_token_id", { min: 0 }) ?? (family === "roberta" ? 1 : 0);
  return {
    family,
    words: size("vocab_size"),
    width: size("hidden_size"),
    layers: size("num_hidden_layers"),
    heads: size("num_attention_heads"),
    innerWidth: size("intermediate_size"),
    positions: size("max_position_embeddings"),
    /** RoBERTa numbers its positions from after the padding's id. */
    firstPosition: family === "roberta" ? padId + 1 : 0,
    tokenTypes: size("type_vocab_size"),
    activation: json.choice("hidden_act", ["gelu", "gelu_new", "relu"]) ?? "gelu",
    dropout: chance("hidden_dropout_prob"),
    attentionDropout: chance("attention_probs_dropout_prob"),
    eps: json.number("layer_norm_eps", { above: 0 }) ?? 1e-12,
    padId,
  };
}
