import { importOptional } from "../../../support/validation/optional.js";
import { readJson } from "../../data/text.js";
import type { ModelFiles } from "./folder.js";

export interface Tokenizer {
  /** With the tokens that open and close a text. */
  encode(text: string): number[];
  maskId: number;
  specialIds: Set<number>;
}

export async function loadTokenizer(files: ModelFiles, family: "bert" | "roberta"): Promise<Tokenizer> {
  const library = await importOptional(
    "@huggingface/tokenizers",
    "The mlm_bert task",
    () => import("@huggingface/tokenizers"),
  );
  const definition = readJson(files.tokenizer) as { added_tokens?: { id: number; special?: boolean }[] };
  const config = (files.tokenizerConfig ? readJson(files.tokenizerConfig) : {}) as {
    mask_token?: string | { content: string };
  };
  const tokenizer = new library.Tokenizer(definition, config);

  const mask = config.mask_token ?? (family === "bert" ? "[MASK]" : "<mask>");
  const maskToken = typeof mask === "string" ? mask : mask.content;
  const maskId: number | undefined = tokenizer.token_to_id(maskToken);
  if (maskId === undefined) throw new TypeError(`${files.tokenizer} has no mask token ${maskToken}.`);
  return {
    encode: (text) => tokenizer.encode(text).ids,
    maskId,
    specialIds: new Set(definition.added_tokens?.filter(({ special }) => special).map(({ id }) => id)),
  };
}
