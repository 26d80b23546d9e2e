/**
 * Metrics and configs as text: a line of JSON as Python's json module has it, NaN included. Such JSON cannot tell 5n
 * from 5, so a second line lists the paths of the bigints, if there are any. Python has one kind of integer, and
 * neither writes nor reads that line.
 */
import { parseJson, stringifyJson } from "../support/records/json.js";
import { isRecord } from "../support/validation/records.js";

export type Metrics = Record<string, unknown>;

const MAX_LENGTH = 16 * 2 ** 20;

/** `given` is what the user passed, and `value` the same after `toJSON()`, which keeps a tensor's dimensions. */
function toPlain(given: unknown, value: unknown): unknown {
  const isTensor = typeof (given as Metrics | undefined)?.item === "function" && !isRecord(given);
  if (isTensor) return (given as { item(): unknown }).item();
  if (ArrayBuffer.isView(value)) return Array.from(value as Uint8Array);
  if (Array.isArray(value) || isRecord(value) || Object(value) !== value) return value;
  throw new TypeError("It is no plain data.");
}

export function encodeMetrics(metrics: Metrics): string {
  const paths = new Map<unknown, string[]>();
  const bigints: string[][] = [];
  const pathOf = (holder: unknown, key: string) => (paths.has(holder) ? [...paths.get(holder)!, key] : []);

  const json = stringifyJson(metrics, {
    replacer(key, value) {
      try {
        if (typeof value === "symbol") throw new TypeError("It is a symbol.");
        const plain = toPlain(this[key], value);
        if (typeof plain === "object") paths.set(plain, pathOf(this, key));
        if (typeof plain === "bigint") bigints.push(pathOf(this, key));
        return plain;
      } catch (cause) {
        throw new TypeError(
          `The metric "${pathOf(this, key).join("/")}" cannot be reported. Use numbers, strings, booleans, ` +
            "one-element tensors, and arrays or plain objects of those.",
          { cause },
        );
      }
    },
  });
  if (json.length > MAX_LENGTH)
    throw new RangeError("The metrics of one report are limited to 16 MiB. Put bulk data in a checkpoint.");
  return bigints.length === 0 ? json : `${json}\n${JSON.stringify(bigints)}`;
}

/** A job's config travels in the same form. */
export function encodeConfig(config: Record<string, unknown>): string {
  try {
    return encodeMetrics(config);
  } catch (cause) {
    throw new TypeError(
      "A config may hold up to 16 MiB of numbers, strings, booleans, and arrays or plain objects of those.",
      { cause },
    );
  }
}

export function decodeMetrics(text: string): Metrics {
  const [json, bigints = "[]"] = text.split("\n");
  const metrics = parseJson(json!) as Metrics;
  for (const path of JSON.parse(bigints) as string[][]) {
    const key = path.pop()!;
    const holder = path.reduce((outer, name) => outer[name] as Metrics, metrics);
    holder[key] = BigInt(holder[key] as number);
  }
  return metrics;
}
