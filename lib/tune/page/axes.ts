import { clip, formatValue } from "../results/text.js";

export interface Axis<Value = number> {
  /** From 0 at the axis's start to 1 at its end. */
  position(value: Value): number;
  ticks: { position: number; label: string }[];
}

const MAX_CATEGORY_LABELS = 8;

function withTicks(position: (value: number) => number, values: number[]): Axis {
  const ticks = values.map((value) => ({ position: position(value), label: formatValue(value) }));
  return { position, ticks: ticks.filter((tick) => tick.position > -1e-9 && tick.position < 1 + 1e-9) };
}

/** A scale from `low` to `high`, with a margin that keeps points off the frame. */
function padded(low: number, high: number): (value: number) => number {
  return (value) => (low === high ? 0.5 : 0.04 + (0.92 * (value / 2 - low / 2)) / (high / 2 - low / 2));
}

function linearAxis(low: number, high: number, minStep: number): Axis {
  if (low === high) return withTicks(padded(low, high), [low]);
  const rough = high / 5 - low / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(minStep, power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10));
  const values = Array.from({ length: 8 }, (_, index) => (Math.floor(low / step) + index) * step);
  return withTicks(padded(low, high), values);
}

function logAxis(low: number, high: number): Axis {
  const [first, last] = [Math.log10(low), Math.log10(high)];
  const scale = padded(first, last);
  const [stride, factors] = [Math.ceil((last - first) / 6), last - first < 2.5 ? [1, 3] : [1]];
  const powers = Array.from({ length: 8 }, (_, index) => 10 ** (Math.floor(first) + index * stride));
  const values = powers.flatMap((power) => factors.map((factor) => factor * power));
  return withTicks((value) => scale(Math.log10(value)), values);
}

/** For finite values. It is logarithmic if they span `logRatio` or more. */
export function numberAxis(values: readonly number[], logRatio = Infinity): Axis {
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  if (low > 0 && logRatio !== Infinity && high / low >= logRatio) return logAxis(low, high);
  return linearAxis(low, high, values.every(Number.isInteger) ? 1 : 0);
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
