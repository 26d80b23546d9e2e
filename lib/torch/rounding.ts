// Numbers become float32 here where Python's ints become int64, which changes an id or a date without a word.

import { warnOnce } from "../support/validation/warnings.js";
import type { Scalar } from "./types.js";

/** float32 holds every integer up to this. */
const EXACT = 2 ** 24;

export const GIVE_DTYPE = 'Pass { dtype: "int64" } to keep it, or { dtype: "float32" } to accept that.';

/** Whether float32 loses units. A round figure such as 1e12 is a bound or a mask's fill, and no id. */
export function losesUnits(value: Scalar): boolean {
  const number = Number(value);
  if (!(Math.abs(number) > EXACT) || Math.fround(number) === number) return false;
  const isExact = typeof value === "bigint" || Math.abs(number) <= Number.MAX_SAFE_INTEGER;
  return isExact && Number(number.toPrecision(3)) !== number;
}

export function warnOfRounding(owner: string, value: Scalar, fix: string, place = ""): void {
  const rounded = Math.fround(Number(value));
  warnOnce(`${owner} turned ${value}${place} into ${rounded}, since numbers become float32. ${fix}`, owner);
}

/** For a call whose result is float32 only because it was given numbers and no dtype. */
export function warnOfRoundedIntegers(owner: string, values: readonly Scalar[], fix: string): void {
  const value = values.find((each) => losesUnits(each) && Number.isInteger(Number(each)));
  if (value !== undefined) warnOfRounding(owner, value, fix);
}
