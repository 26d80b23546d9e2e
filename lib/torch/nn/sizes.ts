import { invalidArgument } from "../../support/validation/arguments.js";
import { integer, required, type Setting } from "../settings.js";
import { checkTensor, type Tensor } from "../tensor.js";
import type { Size } from "./functional/layers.js";

export function oneOrMany({ fallback, check }: Setting<number>): Setting<Size> {
  return {
    fallback,
    check: (name, value) => (Array.isArray(value) ? value : [value]).forEach((item) => check(name, item)),
  };
}

/** An integer, or one for each dimension, that is no less than its default. */
export function sizes(least: number): Setting<Size> {
  return oneOrMany(integer(least, least));
}

export const extent = required(sizes(1));

export function perDimension(name: string, size: Size, dimensions: number): number[] {
  if (typeof size === "number") return Array.from({ length: dimensions }, () => size);
  if (size.length !== dimensions) throw invalidArgument(name, `a number or an array of ${dimensions}`, size);
  return [...size];
}

export function checkMultiple(name: string, value: number, factorName: string, factor: number): void {
  if (value % factor !== 0)
    throw invalidArgument(name, `a multiple of ${factorName} (${factor})`, value, RangeError);
}

/** A `null` in `expected` stands for any size. */
export function checkShape(name: string, tensor: Tensor, expected: readonly (number | null)[]): void {
  checkTensor(name, tensor);
  const { shape } = tensor;
  if (shape.length === expected.length && expected.every((size, dim) => size === null || size === shape[dim]))
    return;
  const wanted = expected.map((size) => size ?? "any").join(", ");
  throw invalidArgument(`the shape of ${name}`, `[ ${wanted} ]`, shape, RangeError);
}
