import { describe } from "../../support/validation/arguments.js";
import { readText } from "../data/text.js";

export const UNKNOWN_WORD = 0;

/** LEAF cuts a sentence into pieces, and marks and fills them with these. */
const MARKERS = new Set(["<PAD>", "<BOS>", "<EOS>"]);

/** A sentence is a string, or a list of words or of their ids, which may be in pieces. */
function wordsOf(sentence: unknown): unknown[] {
  const words = typeof sentence === "string" ? sentence.split(/\s+/) : [sentence].flat(2);
  return words.filter((word) => word !== "" && !MARKERS.has(word as string));
}

/** A word's id is the number of its line from 0, blank lines included. Line 0 stands for every unknown word. */
export class Vocabulary {
  /** How many words the file has beyond `size`. They count as unknown. */
  readonly excess: number;
  readonly #ids: Map<string, number>;

  constructor(
    readonly file: string | undefined,
    readonly size: number,
  ) {
    const lines = file === undefined ? [] : readText(file).split("\n");
    const words = lines.map((line) => line.trim());
    this.#ids = new Map(words.slice(0, size).map((word, id) => [word.normalize(), id]));
    this.#ids.delete("");
    this.excess = words.slice(size).filter(Boolean).length;
  }

  encode(sentence: unknown): number[] {
    return wordsOf(sentence).map((word) => this.#idOf(word));
  }

  /** How many words these sentences spell out, as opposed to giving their ids, and those of them that are unknown. */
  findUnknown(sentences: readonly unknown[]): { count: number; unknown: string[] } {
    const words = sentences.flatMap(wordsOf).filter((word) => typeof word === "string");
    return { count: words.length, unknown: words.filter((word) => this.#lookUp(word) === UNKNOWN_WORD) };
  }

  #lookUp(word: string): number {
    const given = word.normalize();
    const lower = given.toLowerCase();
    const capitalized = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
    const spellings = [given, lower, capitalized(given), capitalized(lower)];
    return this.#ids.get(spellings.find((spelling) => this.#ids.has(spelling))!) ?? UNKNOWN_WORD;
  }

  #idOf(word: unknown): number {
    if (typeof word === "string") {
      if (this.#ids.size === 0)
        throw new TypeError("Its data is text, so vocab_dict must name a file of words.");
      return this.#lookUp(word);
    }
    if (Number.isInteger(word) && (word as number) >= 0 && (word as number) < this.size)
      return word as number;
    throw new TypeError(`It has ${describe(word)} where a word, or an id below ${this.size}, should be.`);
  }
}
