/** How a value with native state travels. */
export interface Codec<Value extends object = object, Fields extends object = object> {
  /** Stored in payloads. What precedes the dot is the entry that registers it: "torch.Tensor". */
  name: string;
  matches(value: object): boolean;
  /**
   * Each field is a primitive, an array of primitives, a typed array or another codec's value.
   * Throws `Untransferable` for a value that cannot go.
   */
  encode(value: Value): Fields;
  decode(fields: Fields): Value;
}

/** Says that a value cannot travel. The encoder adds the chain of variables that leads to it. */
export class Untransferable extends Error {
  readonly advice: string;

  constructor(what: string, advice: string) {
    super(what);
    this.advice = advice;
  }
}

const codecs = new Map<string, Codec>();

export function registerCodec<Value extends object, Fields extends object>(
  codec: Codec<Value, Fields>,
): void {
  codecs.set(codec.name, codec);
}

export function codecFor(value: object): Codec | undefined {
  for (const codec of codecs.values()) if (codec.matches(value)) return codec;
  return undefined;
}

export function codecNamed(name: string): Codec | undefined {
  return codecs.get(name);
}

/** The module of ours that registers a codec. Fixed here, so that data never chooses what is loaded. */
export function providerOf(name: string): string | undefined {
  return name.startsWith("torch.") ? "torch/index.js" : undefined;
}
