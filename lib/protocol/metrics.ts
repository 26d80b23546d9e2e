import { isRecord } from "../support/validation/records.js";

export type Metrics = Record<string, unknown>;

const MAX_LENGTH = 16 * 2 ** 20;

function encodeValue(key: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) return { $number: String(value) };
  if (typeof value === "bigint") return { $bigint: String(value) };
  if (typeof value !== "function" && typeof value !== "symbol") {
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value) || isRecord(value)) return value;
    if (ArrayBuffer.isView(value)) return Array.from(value as Uint8Array);
  }
  throw new TypeError(
    `The metric "${key}" cannot be reported. Use numbers, strings, booleans, one-element tensors, ` +
      "and arrays or plain objects of those.",
  );
}

/** Looks in the holder, since `value` has been through `toJSON()`, which keeps a tensor's dimensions. */
function encodeField(this: Metrics, key: string, value: unknown): unknown {
  const given = this[key] as { item?: unknown } | null | undefined;
  const isTensor = typeof given?.item === "function" && !isRecord(given);
  return encodeValue(key, isTensor ? (given as { item(): unknown }).item() : value);
}

function decodeValue(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if ("$number" in value) return Number(value.$number);
  if ("$bigint" in value) return BigInt(value.$bigint as string);
  return value;
}

/** JSON, with tags for the numbers that it lacks: a loss of NaN is the report that matters most. */
export function encodeMetrics(metrics: Metrics): string {
  const text = JSON.stringify(metrics, encodeField);
  if (text.length <= MAX_LENGTH) return text;
  throw new RangeError("The metrics of one report are limited to 16 MiB. Put bulk data in a checkpoint.");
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
  return JSON.parse(text, decodeValue) as Metrics;
}
