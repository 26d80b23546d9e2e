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
  const definition = readJson(files.tokenizer) as { added_tokens?: { id: unknown; special?: boolean }[] };
  const config = (files.tokenizerConfig ? readJson(files.tokenizerConfig) : {}) as {
    mask_token?: string | { content: string };
  };
  let tokenizer: InstanceType<typeof library.Tokenizer>;
  try {
    tokenizer = new library.Tokenizer(definition, config);
  } catch (cause) {
    throw new TypeError(`${files.tokenizer} is not a tokenizer: ${(cause as Error).message}`, { cause });
  }

  const mask = config.mask_token ?? (family === "bert" ? "[MASK]" : "<mask>");
  const maskToken = typeof mask === "string" ? mask : mask.content;
  const maskId: unknown = tokenizer.token_to_id(maskToken);
  if (maskId === undefined) throw new TypeError(`${files.tokenizer} has no mask token ${maskToken}.`);
  return {
    encode: (text) => tokenizer.encode(text).ids.map(Number),
    maskId: Number(maskId),
    specialIds: new Set(
      definition.added_tokens?.filter(({ special }) => special).map(({ id }) => Number(id)),
    ),
  };
}
