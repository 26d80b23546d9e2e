import { checkInteger, invalidArgument } from "../../validation/arguments.js";
import { integer, type Setting } from "../settings.js";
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

export function checkSize(name: string, size: Size): Size {
  sizes(1).check(name, size);
  return size;
}

export function perDimension(name: string, size: Size, dimensions: number): number[] {
  if (typeof size === "number") return Array.from({ length: dimensions }, () => size);
  if (size.length !== dimensions) throw invalidArgument(name, `a number or an array of ${dimensions}`, size);
  return [...size];
}

export function checkMultiple(name: string, value: number, factorName: string, factor: number): void {
  checkInteger(name, value, 1);
  if (value % factor !== 0)
    throw invalidArgument(name, `a multiple of ${factorName} (${factor})`, value, RangeError);
}
