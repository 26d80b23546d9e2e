// The vocabulary of the operators' types.

import type { memoryFormats } from "./dispatch/codecs.js";
import type { Device, DType } from "./dtype.js";

export type { Device, DType } from "./dtype.js";
export type { Generator } from "./random.js";
export type { Tensor } from "./tensor.js";

export type Int = number | bigint;
export type Ints = readonly Int[];
export type Scalar = number | bigint | boolean;
export type MemoryFormat = (typeof memoryFormats)[number];

/** The options of every function that makes a tensor from nothing. */
export interface Factory {
  dtype?: DType | null;
  device?: Device | null;
  pinMemory?: boolean | null;
  requiresGrad?: boolean;
}

type Last<Options> = Partial<Options> extends Options ? [options?: Options] : [options: Options];

/** Python's calling convention: as many of `Order` as you like by position, then the rest in one object. */
export type Args<Named, Order = []> =
  | ([keyof Named] extends [never] ? [] : Last<Named>)
  | (Order extends [infer First extends keyof Named, ...infer Others]
      ? [Named[First], ...Args<Omit<Named, First>, Others>]
      : never);

/** A list, as an array or spread out, and then the options. */
export type Spread<Item, Options = never> =
  | Item[]
  | [items: readonly Item[]]
  | ([Options] extends [never]
      ? never
      : [items: readonly Item[], options: Options] | [...items: Item[], options: Options]);

/** Like Python's named tuples: both `[values, indices]` and `{ values, indices }` take it apart. */
export type NamedTuple<Items, Names extends string> = Omit<Items, Names> &
  Record<Names, Items[keyof Items & number]>;
