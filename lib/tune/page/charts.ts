import { lookUp, numberAt } from "../../support/records/values.js";
import type { Result } from "../results/result.js";
import { formatValue } from "../results/text.js";
import type { Report } from "../storage/reports.js";
import { type Axis, categoryAxis, numberAxis } from "./axes.js";
import { element, type Markup } from "./markup.js";

/** A trial as the page shows it. */
export interface Entry {
  index: number;
  result: Result;
  score: number | undefined;
  isBest: boolean;
}

type Point = [step: number, value: number];

const [WIDTH, HEIGHT] = [480, 280];
const PLOT = { left: 62, right: WIDTH - 12, top: 8, bottom: HEIGHT - 44 };
/** The page stays small whatever the number of reports: all the curves of a chart share this many points. */
const MAX_POINTS = 20_000;
const MAX_POINTS_PER_CURVE = 800;
const LOG_RATIO = { parameter: 20, metric: 100 };

const toX = (position: number) => (PLOT.left + position * (PLOT.right - PLOT.left)).toFixed(1);
const toY = (position: number) => (PLOT.bottom - position * (PLOT.bottom - PLOT.top)).toFixed(1);

export const trialAttributes = ({ index, isBest }: Entry): Record<string, string | number> => ({
  "data-trial": index,
  class: isBest ? "best" : "",
  style: `--hue: ${Math.round(210 + index * 137.5) % 360}`,
});

function chart(title: string, xLabel: string, x: Axis<never>, y: Axis, marks: Markup[]): Markup {
  const grid = y.ticks.map(({ position, label }) => [
    element("line", { x1: PLOT.left, x2: PLOT.right, y1: toY(position), y2: toY(position) }),
    element("text", { x: PLOT.left - 8, y: toY(position), class: "y" }, label),
  ]);
  const labels = x.ticks.map(({ position, label }) =>
    element("text", { x: toX(position), y: PLOT.bottom + 18 }, label),
  );
  const caption = element("text", { x: toX(0.5), y: HEIGHT - 6 }, xLabel);
  const attributes = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "img",
    "aria-label": `${title} by ${xLabel}`,
  };
  return element(
    "figure",
    {},
    element("figcaption", {}, title),
    element("svg", attributes, grid, labels, caption, marks),
  );
}

/** Of a step that a resumed trial repeated, only the last report counts. */
function curveOf(history: readonly Report[], metric: string): Point[] {
  const points: Point[] = [];
  for (const [index, report] of history.entries()) {
    const step = Number.isFinite(report.training_iteration) ? report.training_iteration! : index + 1;
    while (points.length > 0 && points.at(-1)![0] >= step) points.pop();
    const value = numberAt(report, metric);
    if (Number.isFinite(value)) points.push([step, value!]);
  }
  return points;
}

/** Keeps both ends, and the lowest and highest point of each stretch, so that no spike is lost. */
function thinOut(points: Point[], limit: number): Point[] {
  if (points.length <= limit) return points;
  const kept = new Set([points[0]!, points.at(-1)!]);
  const size = Math.ceil((2 * points.length) / limit);
  for (let start = 0; start < points.length; start += size) {
    const stretch = points.slice(start, start + size);
    kept
      .add(stretch.reduce((a, b) => (b[1] < a[1] ? b : a)))
      .add(stretch.reduce((a, b) => (b[1] > a[1] ? b : a)));
  }
  return [...kept].sort((a, b) => a[0] - b[0]);
}

export function learningCurves(entries: readonly Entry[], metric: string): Markup | undefined {
  const limit = Math.min(MAX_POINTS_PER_CURVE, Math.max(8, MAX_POINTS / entries.length));
  const curves = entries
    .map((entry) => ({ entry, points: thinOut(curveOf(entry.result.history, metric), limit) }))
    .filter(({ points }) => points.length > 0);
  const all = curves.flatMap(({ points }) => points);
  if (all.length === 0) return undefined;
  const x = numberAxis(all.map(([step]) => step));
  const y = numberAxis(
    all.map(([, value]) => value),
    LOG_RATIO.metric,
  );

  const marks = curves.map(({ entry, points }) => {
    const places = points.map(([step, value]) => [toX(x.position(step)), toY(y.position(value))]);
    const [cx, cy] = places.at(-1)!;
    const shapes = [element("polyline", { points: places.join(" ") }), element("circle", { cx, cy, r: 3 })];
    return element("g", trialAttributes(entry), element("title", {}, entry.result.trialId), shapes);
  });
  return chart(metric, "training_iteration", x, y, marks);
}

export function scoresByParameter(
  entries: readonly Entry[],
  parameter: string,
  metric: string,
): Markup | undefined {
  const dots = entries
    .map((entry) => ({ entry, value: lookUp(entry.result.config, parameter) }))
    .filter(({ entry, value }) => value !== undefined && Number.isFinite(entry.score));
  if (dots.length === 0) return undefined;
  const values = dots.map(({ value }) => value);
  const isNumeric = values.every(Number.isFinite);
  const x = isNumeric
    ? numberAxis(values as number[], LOG_RATIO.parameter)
    : categoryAxis(values.map(formatValue));
  const y = numberAxis(
    dots.map(({ entry }) => entry.score!),
    LOG_RATIO.metric,
  );

  const marks = dots.map(({ entry, value }) => {
    const cx = toX(x.position((isNumeric ? value : formatValue(value)) as never));
    const tip = `${entry.result.trialId}\n${parameter}: ${formatValue(value)}\n${metric}: ${formatValue(entry.score)}`;
    const dot = element("circle", { cx, cy: toY(y.position(entry.score!)), r: entry.isBest ? 7 : 4.5 });
    return element("g", trialAttributes(entry), element("title", {}, tip), dot);
  });
  return chart(metric, parameter, x, y, marks);
}
