/** Whether it holds values by key, as options do: a plain object or a class's instance, but no array, Map or Set. */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !(Symbol.iterator in value);
}

/**
 * Whether it is a plain object, of this realm or another. This is the test for data to walk through, and for a place
 * where an instance, such as a tensor, means something else.
 */
export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}
