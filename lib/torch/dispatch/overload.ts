import { addon } from "../../native/addon.js";
import type { OperatorSchema } from "../../native/tensor-api.js";
import { retryingOutOfMemory } from "../memory.js";
import type { Tensor } from "../tensor.js";
import { type Decoder, decoderFor, type Encoder, encoderFor, mismatch } from "./codecs.js";
import { camelCase, signatureOf } from "./signature.js";

export type Keywords = Record<string, unknown>;

/** One signature of an operator. */
export class Overload {
  readonly schema: OperatorSchema;
  /** The parameters' names as options, with `requiresGrad` last if this is a factory such as `zeros`. */
  readonly keywords: string[];
  readonly #encoders: Encoder[];
  readonly #decoders: Decoder[];
  readonly #positionalCount: number;
  readonly #requiredCount: number;
  /** Where `x.view(2, 3)` starts to stand for `x.view([2, 3])`, or -1. */
  readonly #spreadFrom: number;

  constructor(schema: OperatorSchema) {
    const { parameters, positionalCount, spreadFrom, isFactory } = signatureOf(schema);
    this.schema = schema;
    this.keywords = [...parameters.map(({ keyword }) => keyword), ...(isFactory ? ["requiresGrad"] : [])];
    this.#encoders = parameters.map(({ type, length }) => encoderFor(type, length));
    this.#decoders = schema.results.map(({ type }) => decoderFor(type));
    this.#positionalCount = positionalCount;
    this.#requiredCount = parameters.findLastIndex(({ hasDefault }) => !hasDefault) + 1;
    this.#spreadFrom = spreadFrom;
  }

  /** Calls the operator, or returns `mismatch` if the arguments do not fit this signature. */
  call(positional: unknown[], keywords: Keywords | undefined): unknown {
    const values = this.#arrange(positional, keywords);
    if (values === undefined || values.length < this.#requiredCount) return mismatch;

    const encoded: [number, ...unknown[]] = [this.schema.id];
    for (let i = 0; i < values.length; i++) {
      const value = values[i];
      if (value === undefined && !this.schema.parameters[i]!.hasDefault) return mismatch;
      const argument = value === undefined ? undefined : this.#encoders[i]!(value);
      if (argument === mismatch) return mismatch;
      encoded.push(argument);
    }
    // `values` is used afterwards, which keeps the tensors alive through the retry's collection.
    const returned = retryingOutOfMemory(() => addon.callOperator(...encoded));
    const result = this.#decode(returned, values);
    if (keywords?.requiresGrad !== undefined)
      (result as Tensor).requiresGrad = keywords.requiresGrad as boolean;
    return result;
  }

  /** The arguments in the schema's order. */
  #arrange(positional: unknown[], keywords: Keywords | undefined): unknown[] | undefined {
    const from = this.#spreadFrom;
    if (from >= 0 && typeof positional[from] === "number") {
      positional = [...positional.slice(0, from), positional.slice(from)];
    }
    if (positional.length > this.#positionalCount) return undefined;
    if (keywords === undefined) return positional;

    const values = positional.slice();
    for (const name in keywords) {
      if (keywords[name] === undefined) continue;
      const index = this.keywords.indexOf(name);
      if (index < 0 || values[index] !== undefined) return undefined;
      if (index < this.#encoders.length) values[index] = keywords[name];
    }
    return values;
  }

  #decode(returned: unknown, values: unknown[]): unknown {
    const { results } = this.schema;
    if (results.length === 1) return this.#decodeOne(0, returned, values);
    if (results.length === 0) return undefined;

    // Like Python's named tuples: `[values, indices]` and `{ values, indices }` both work.
    const tuple = (returned as unknown[]).map((value, i) => this.#decodeOne(i, value, values));
    for (const [i, { name }] of results.entries()) {
      if (name !== "") Object.defineProperty(tuple, camelCase(name), { value: tuple[i] });
    }
    return tuple;
  }

  #decodeOne(index: number, value: unknown, values: unknown[]): unknown {
    const { parameter } = this.schema.results[index]!;
    return parameter >= 0 ? values[parameter] : this.#decoders[index]!(value);
  }
}
