import { lookUp, numberAt } from "../../support/records/values.js";
import type { Result } from "../results/result.js";
import { formatValue } from "../results/text.js";
import type { Report } from "../storage/reports.js";
import { type Axis, categoryAxis, linearAxis, logAxis, spans } from "./axes.js";
import { element, type Markup } from "./markup.js";

/** A trial as the page shows it. */
export interface Entry {
  index: number;
  result: Result;
  score: number | undefined;
  isBest: boolean;
  stoppedEarly: boolean;
}

type Point = [step: number, value: number];

const [WIDTH, HEIGHT] = [480, 280];
const PLOT = { left: 62, right: WIDTH - 20, top: 8, bottom: HEIGHT - 44 };
/** The page stays small whatever the number of reports: all the curves of a chart share this many points. */
const MAX_POINTS = 20_000;
const MAX_POINTS_PER_CURVE = 800;
/** A log scale is the default for values that span this ratio, and is offered for a metric from `offered` on. */
const LOG_RATIO = { parameter: 20, metric: 100, offered: 2 };

const toX = (position: number) => (PLOT.left + position * (PLOT.right - PLOT.left)).toFixed(1);
const toY = (position: number) => (PLOT.bottom - position * (PLOT.bottom - PLOT.top)).toFixed(1);

export const trialAttributes = ({ index, isBest, stoppedEarly }: Entry): Record<string, string | number> => ({
  "data-trial": index,
  class: [isBest && "best", stoppedEarly && "stopped"].filter(Boolean).join(" "),
  style: `--hue: ${Math.round(210 + index * 137.5) % 360}`,
});

interface Chart {
  title: string;
  labels: { x: string; y: string };
  x: Axis<never>;
  values: number[];
  /** Leaves out the values that the axis has no position for. */
  marks(y: Axis): Markup[];
}

function plot(chart: Chart, y: Axis, scale?: "linear" | "log"): Markup {
  const { x, labels } = chart;
  const grid = y.ticks.map(({ position, label }) => [
    element("line", { x1: PLOT.left, x2: PLOT.right, y1: toY(position), y2: toY(position) }),
    element("text", { x: PLOT.left - 8, y: toY(position), class: "y" }, label),
  ]);
  const ticks = x.ticks.map(({ position, label }) =>
    element("text", { x: toX(position), y: PLOT.bottom + 18 }, label),
  );
  const caption = element("text", { x: toX(0.5), y: HEIGHT - 6 }, labels.x);
  const attributes = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    class: scale,
    role: "img",
    "aria-label": `${labels.y} by ${labels.x}`,
  };
  return element("svg", attributes, grid, ticks, caption, chart.marks(y));
}

/** Holds the plot on both scales, and a checkbox that shows one. A log scale has room for a trial that diverged. */
function figure(chart: Chart): Markup {
  const { title, labels, values } = chart;
  const caption = element(
    "figcaption",
    {},
    title,
    labels.y !== title && element("small", {}, ` against ${labels.y}`),
  );
  const positive = values.filter((value) => value > 0);
  if (values.some((value) => value < 0) || !spans(positive, LOG_RATIO.offered))
    return element("figure", {}, caption, plot(chart, linearAxis(values)));
  const checked = positive.length === values.length && spans(values, LOG_RATIO.metric);
  const toggle = element(
    "label",
    {},
    element("input", { type: "checkbox", checked: checked && "" }),
    "log scale",
  );
  return element(
    "figure",
    {},
    toggle,
    caption,
    plot(chart, linearAxis(values), "linear"),
    plot(chart, logAxis(positive), "log"),
  );
}

/** Of steps that a resumed trial repeated, only the last reports count. A report with no step stays at the last one. */
function curveOf(history: readonly Report[], metric: string, xKey: string): Point[] {
  const points: Point[] = [];
  let lastStep: number | undefined;
  for (const [index, report] of history.entries()) {
    const [given, value] = [numberAt(report, xKey), numberAt(report, metric)];
    if (Number.isFinite(given)) lastStep = given;
    const step = lastStep ?? index + 1;
    while (points.length > 0 && points.at(-1)![0] > step) points.pop();
    if (value !== undefined && points.at(-1)?.[0] === step) points.pop();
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

export function learningCurves(entries: readonly Entry[], metric: string, xKey: string): Markup | undefined {
  const limit = Math.min(MAX_POINTS_PER_CURVE, Math.max(8, MAX_POINTS / entries.length));
  const curves = entries
    .map((entry) => ({ entry, points: thinOut(curveOf(entry.result.history, metric, xKey), limit) }))
    .filter(({ points }) => points.length > 0);
  const all = curves.flatMap(({ points }) => points);
  if (all.length === 0) return undefined;
  const x = linearAxis(all.map(([step]) => step));

  const marks = (y: Axis) =>
    curves.flatMap(({ entry, points }) => {
      const places = points
        .filter(([, value]) => Number.isFinite(y.position(value)))
        .map(([step, value]) => [toX(x.position(step)), toY(y.position(value))]);
      if (places.length === 0) return [];
      const [cx, cy] = places.at(-1)!;
      const shapes = [element("polyline", { points: places.join(" ") }), element("circle", { cx, cy, r: 3 })];
      return element("g", trialAttributes(entry), element("title", {}, entry.result.trialId), shapes);
    });
  return figure({
    title: metric,
    labels: { x: xKey, y: metric },
    x,
    values: all.map(([, value]) => value),
    marks,
  });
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
  const numberAxis = isNumeric && spans(values as number[], LOG_RATIO.parameter) ? logAxis : linearAxis;
  const x = isNumeric ? numberAxis(values as number[]) : categoryAxis(values.map(formatValue));

  const marks = (y: Axis) =>
    dots
      .filter(({ entry }) => Number.isFinite(y.position(entry.score!)))
      .map(({ entry, value }) => {
        const cx = toX(x.position((isNumeric ? value : formatValue(value)) as never));
        const tip = `${entry.result.trialId}\n${parameter}: ${formatValue(value)}\n${metric}: ${formatValue(entry.score)}`;
        const dot = element("circle", { cx, cy: toY(y.position(entry.score!)), r: entry.isBest ? 7 : 4.5 });
        return element("g", trialAttributes(entry), element("title", {}, tip), dot);
      });
  const scores = dots.map(({ entry }) => entry.score!);
  return figure({ title: parameter, labels: { x: parameter, y: metric }, x, values: scores, marks });
}
