import { clip, formatValue } from "../results/text.js";

export interface Axis<Value = number> {
  /** From 0 at the axis's start to 1 at its end. */
  position(value: Value): number;
  ticks: { position: number; label: string }[];
}

const MAX_CATEGORY_LABELS = 8;

const MAX_TICKS = 8;

const lowest = (values: readonly number[]) => values.reduce((a, b) => Math.min(a, b), Infinity);
const highest = (values: readonly number[]) => values.reduce((a, b) => Math.max(a, b), -Infinity);

/** Whether the values are all positive, and the highest is at least `ratio` times the lowest. */
export function spans(values: readonly number[], ratio: number): boolean {
  return lowest(values) > 0 && highest(values) / lowest(values) >= ratio;
}

/** Short enough for the margin beside the plot. */
function tickLabel(value: number): string {
  return Math.abs(value) < 1e6
    ? formatValue(value)
    : Number(value.toPrecision(5)).toExponential().replace("+", "");
}

/** An axis from its first tick to its last, with a margin that keeps points off the frame. */
function between(ticks: number[], scale = (value: number) => value / 2): Axis {
  const [low, high] = [scale(ticks[0]!), scale(ticks.at(-1)!)];
  const position = (value: number) =>
    low === high ? 0.5 : 0.02 + 0.96 * ((scale(value) - low) / (high - low));
  return {
    position,
    ticks: ticks.map((value) => ({ position: position(value), label: tickLabel(value) })),
  };
}

/** The multiples of `step`, from the last at or below `low` to the first at or above `high`. */
function covering(low: number, high: number, step: number): number[] {
  // 0.3 / 0.1 is a little under 3, which must not cost a tick.
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

/** Round ticks, unless the values are so large or so small that there are none beyond them. */
function usable(ticks: number[], low: number, high: number, least = -Infinity): number[] {
  return ticks.length > 1 && ticks.every((tick) => Number.isFinite(tick) && tick > least)
    ? ticks
    : [low, high];
}

/** For finite values. Its ticks cover them all. */
export function linearAxis(values: readonly number[]): Axis {
  const [low, high] = [lowest(values), highest(values)];
  if (low === high) return between([low]);
  const rough = high / 5 - low / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const round = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const step = values.every(Number.isInteger) ? Math.max(1, round) : round;
  return between(usable(step > 0 ? covering(low, high, step) : [], low, high));
}

/** For positive values. */
export function logAxis(values: readonly number[]): Axis {
  const [low, high] = [lowest(values), highest(values)];
  const [first, last] = [Math.log10(low), Math.log10(high)];
  const powers = covering(first, last, Math.ceil((last - first) / (MAX_TICKS - 2))).map(
    (power) => 10 ** power,
  );
  const factors = last - first < 1.5 ? [1, 2, 5] : last - first < 2.5 ? [1, 3] : [1];
  const all = powers.flatMap((power) => factors.map((factor) => factor * power));
  const isNeeded = (_: number, index: number) => !(all[index + 1]! <= low) && !(all[index - 1]! >= high);
  return between(usable(all.filter(isNeeded), low, high, 0), Math.log10);
}

export function categoryAxis(values: readonly string[]): Axis<string> {
  const names = [...new Set(values)].sort(new Intl.Collator("en", { numeric: true }).compare);
  const positions = new Map(names.map((name, index) => [name, (index + 0.5) / names.length]));
  const labelled = names.filter((_, index) => index % Math.ceil(names.length / MAX_CATEGORY_LABELS) === 0);
  const length = Math.floor(56 / labelled.length);
  return {
    position: (name) => positions.get(name)!,
    ticks: labelled.map((name) => ({ position: positions.get(name)!, label: clip(name, length) })),
  };
}
