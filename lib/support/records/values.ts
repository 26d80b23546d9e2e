/** Configs and reports are nested plain data, whose inner values go by keys such as "eval/loss". */
import { isRecord } from "../validation/records.js";

export type Config = Record<string, unknown>;

export const MAX_DEPTH = 64;

/** Each value that is not an object, under its joined key. Arrays stay whole. */
export function flatten(record: Record<string, unknown>, prefix = ""): Map<string, unknown> {
  const flat = new Map<string, unknown>();
  const add = (inner: Record<string, unknown>, start: string, depth: number) => {
    for (const [key, value] of Object.entries(inner)) {
      if (isRecord(value) && depth < MAX_DEPTH) add(value, `${start}${key}/`, depth + 1);
      else flat.set(start + key, value);
    }
  };
  add(record, prefix, 1);
  return flat;
}

/** Finds "eval/loss" in `{ "eval/loss": 1 }` and in `{ eval: { loss: 1 } }`. */
export function lookUp(record: Record<string, unknown>, key: string): unknown {
  if (Object.hasOwn(record, key)) return record[key];
  for (let slash = key.indexOf("/"); slash !== -1; slash = key.indexOf("/", slash + 1)) {
    const inner = record[key.slice(0, slash)];
    const found = isRecord(inner) ? lookUp(inner, key.slice(slash + 1)) : undefined;
    if (found !== undefined) return found;
  }
  return undefined;
}

/** As in Python, a boolean counts as a number. */
export function asNumber(value: unknown): number | undefined {
  if (typeof value === "number") return value;
  return typeof value === "boolean" || typeof value === "bigint" ? Number(value) : undefined;
}

export function numberAt(record: Record<string, unknown>, key: string): number | undefined {
  return asNumber(lookUp(record, key));
}
