import { Module } from "./nn/module.js";
import { isTensor, type Tensor } from "./tensor.js";

/** `value` with each tensor replaced, in arrays, Maps and objects at any depth. What holds none stays as it is. */
export function mapTensors(
  value: unknown,
  replace: (tensor: Tensor) => Tensor,
  done = new Map<object, unknown>(),
): unknown {
  if (isTensor(value)) return replace(value);
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || value instanceof Module)
    return value;
  if (done.has(value)) return done.get(value);
  done.set(value, value);
  const before: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  const after = before.map(([key, item]) => [key, mapTensors(item, replace, done)] as const);
  if (after.every(([, item], index) => Object.is(item, before[index]![1]))) return value;
  const empty: object = Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value));
  done.set(value, value instanceof Map ? new Map(after) : Object.assign(empty, Object.fromEntries(after)));
  return done.get(value);
}
