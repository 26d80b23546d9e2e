import { readFileSync } from "node:fs";
import { getBOMEncoding, TextDecoder } from "@exodus/bytes/encoding-lite.js";

export interface Corpus {
  /** Each character that occurs, in order. */
  alphabet: string[];
  /** The text, as indices into the alphabet. */
  tokens: Int32Array;
}

function decode(bytes: Buffer): string {
  const text = new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true }).decode(bytes);
  if (text.includes("\0")) throw new Error("It holds a zero byte.");
  return text;
}

/** Reads UTF-8, or UTF-16 with a byte order mark. Line ends and accents read alike however they were saved. */
export function readCorpus(path: string): Corpus {
  const bytes = readFileSync(path);
  let text: string;
  try {
    text = decode(bytes).replaceAll(/\r\n?/g, "\n").normalize();
  } catch (cause) {
    throw new Error(`Could not read ${path} as text. Save it as UTF-8.`, { cause });
  }
  const alphabet = [...new Set(text)].sort();
  const indices = new Map(alphabet.map((character, index) => [character, index]));
  const tokens = new Int32Array(text.length);
  let count = 0;
  for (const character of text) tokens[count++] = indices.get(character)!;
  return { alphabet, tokens: tokens.subarray(0, count) };
}
