// A call's arguments cross to the addon as doubles in a buffer that both sides see, each a tag and a value.
// Reading them one by one through Node-API would cost as much as a small operator does.
// native/napi/tensor/argument_reader.hpp is the reader.

import { addon } from "../../addon/addon.js";

export const Tag = {
  default: 0,
  none: 1,
  tensor: 2,
  int: 3,
  double: 4,
  bool: 5,
  /** Its value is a length, and that many items follow. */
  list: 6,
  /** A scalar follows, which stands for a tensor. */
  operand: 7,
  /** Its value indexes what a double cannot hold: a string, a bigint or a generator. */
  extra: 8,
} as const;

class ArgumentBuffer {
  /** How many calls have begun. */
  serial = 0;
  #words = new Float64Array(256);
  #end = 0;
  #extras: unknown[] | undefined;
  #call = addon.operatorCaller(this.#words.buffer);

  begin(overloadId: number): number {
    this.#words[0] = overloadId;
    this.#end = 1;
    this.#extras = undefined;
    return ++this.serial;
  }

  put(tag: number, value: number): true {
    if (this.#end + 2 > this.#words.length) this.#grow();
    this.#words[this.#end++] = tag;
    this.#words[this.#end++] = value;
    return true;
  }

  putExtra(value: unknown): true {
    return this.put(Tag.extra, (this.#extras ??= []).push(value) - 1);
  }

  readonly call = (): unknown => this.#call(this.#extras);

  #grow(): void {
    const words = new Float64Array(2 * this.#words.length);
    words.set(this.#words);
    this.#words = words;
    this.#call = addon.operatorCaller(words.buffer);
  }
}

export const argumentBuffer = new ArgumentBuffer();
