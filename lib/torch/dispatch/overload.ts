import { retryingOutOfMemory } from "../memory.js";
import { isTensor, type Tensor } from "../tensor.js";
import { type Decoder, decoderFor, type Encoder, encodeRange, encoderFor, withNames } from "./codecs.js";
import { argumentBuffer, Tag } from "./argument-buffer.js";
import { camelCase, type Parameter, type Signature } from "./signature.js";

export type Keywords = Record<string, unknown>;

/** One call's arguments: the first `count` of `args` are positional. */
export interface OperatorArguments {
  args: unknown[];
  count: number;
  keywords: Keywords | undefined;
}

/** What `encode` returns when the arguments fit, and when there are too many or a keyword is left over. */
export const fits = -1;
const wrongShape = -2;

function countDefined(keywords: Keywords): number {
  let count = 0;
  for (const name in keywords) if (keywords[name] !== undefined) count++;
  return count;
}

/** One signature of an operator. This is the path of every call, so it allocates nothing but the result. */
export class Overload {
  readonly signature: Signature;
  readonly #parameters: Parameter[];
  readonly #encoders: Encoder[];
  readonly #encodeSpreadItem: Encoder | undefined;
  readonly #decoders: Decoder[];
  readonly #resultNames: string[];

  constructor(signature: Signature) {
    const { parameters, spreadFrom, schema } = signature;
    const spread = parameters[spreadFrom];
    this.signature = signature;
    this.#parameters = parameters;
    this.#encoders = parameters.map(({ type, length }) => encoderFor(type, length));
    this.#encodeSpreadItem = spread && encoderFor(spread.type.slice(0, -2));
    this.#decoders = schema.results.map(({ type }) => decoderFor(type));
    this.#resultNames = schema.results.map(({ name }) => camelCase(name));
  }

  /** What the call gives for a parameter. */
  argument(call: OperatorArguments, index: number): unknown {
    if (index === this.#spreadFrom(call)) return call.args.slice(index, call.count);
    if (index < call.count && index < this.signature.positionalCount) return call.args[index];
    return call.keywords?.[this.#parameters[index]!.keyword];
  }

  argumentsByName(call: OperatorArguments): Keywords {
    const named: Keywords = {};
    for (const [i, { keyword }] of this.#parameters.entries()) named[keyword] = this.argument(call, i);
    return named;
  }

  /** Fills the argument buffer. Returns `fits`, `wrongShape` or the index of the parameter whose argument is wrong. */
  encode(call: OperatorArguments): number {
    const { args, count, keywords } = call;
    const spreadFrom = this.#spreadFrom(call);
    const positional = spreadFrom < 0 ? count : spreadFrom + 1;
    if (positional > this.signature.positionalCount) return wrongShape;

    let unused = keywords === undefined ? 0 : countDefined(keywords);
    const serial = argumentBuffer.begin(this.signature.schema.id);
    for (let i = 0; i < this.#parameters.length; i++) {
      const parameter = this.#parameters[i]!;
      let value = i < positional ? args[i] : undefined;
      if (value === undefined && unused > 0 && (value = keywords![parameter.keyword]) !== undefined) unused--;
      const encoded =
        i === spreadFrom
          ? encodeRange(this.#encodeSpreadItem!, args, i, count)
          : value === undefined
            ? parameter.hasDefault && argumentBuffer.put(Tag.default, 0)
            : this.#encoders[i]!(value);
      if (!encoded) return i;
    }
    if (unused === 1 && this.signature.isFactory && keywords!.requiresGrad !== undefined) unused--;
    if (argumentBuffer.serial !== serial)
      throw new TypeError("A getter among an operator's arguments called another.");
    return unused === 0 ? fits : wrongShape;
  }

  /** Runs the call that `encode` has just put in the argument buffer. */
  run(call: OperatorArguments): unknown {
    const result = this.#decode(retryingOutOfMemory(argumentBuffer.call), call);
    const requiresGrad = this.signature.isFactory ? call.keywords?.requiresGrad : undefined;
    if (requiresGrad !== undefined) (result as Tensor).requiresGrad = requiresGrad as boolean;
    return result;
  }

  #spreadFrom({ args, count }: OperatorArguments): number {
    const { spreadFrom } = this.signature;
    if (spreadFrom < 0 || spreadFrom >= count) return -1;
    const first = args[spreadFrom];
    return typeof first === "number" || typeof first === "bigint" || isTensor(first) ? spreadFrom : -1;
  }

  #decode(returned: unknown, call: OperatorArguments): unknown {
    if (this.#decoders.length === 1) return this.#decodeOne(0, returned, call);
    if (this.#decoders.length === 0) return undefined;
    const tuple = (returned as unknown[]).map((value, i) => this.#decodeOne(i, value, call));
    return withNames(tuple, this.#resultNames);
  }

  #decodeOne(index: number, value: unknown, call: OperatorArguments): unknown {
    const { parameter } = this.signature.schema.results[index]!;
    return parameter >= 0 ? this.argument(call, parameter) : this.#decoders[index]!(value);
  }
}
