/** One number for a trial's whole history, by Ray Tune's rules. */
import { asNumber, lookUp, numberAt } from "../../support/records/values.js";
import { nearest } from "../../support/validation/options.js";
import { ownMetrics, type Report } from "../storage/reports.js";

export const MODES = ["min", "max"] as const;
export const SCOPES = ["last", "all", "avg", "last-5-avg", "last-10-avg"] as const;
export type Mode = (typeof MODES)[number];
export type Scope = (typeof SCOPES)[number];

const WINDOWS = { last: 1, "last-5-avg": 5, "last-10-avg": 10 };

/** The earliest item with the best score. Nothing beats NaN and NaN beats nothing, so it wins only as the first. */
export function bestOf<Item>(
  items: Iterable<Item>,
  mode: Mode,
  scoreOf: (item: Item) => number | undefined,
): Item | undefined {
  let best: { item: Item; score: number } | undefined;
  for (const item of items) {
    const score = scoreOf(item);
    if (score === undefined) continue;
    if (!best || (mode === "min" ? score < best.score : score > best.score)) best = { item, score };
  }
  return best?.item;
}

/** The metric, unless it is missing or NaN. */
export function comparableAt(report: Report, metric: string): number | undefined {
  const value = numberAt(report, metric);
  return Number.isNaN(value) ? undefined : value;
}

/** Each new value weighs 1 / training_iteration, so this is the true mean only if every report has the metric. */
function runningMean(history: readonly Report[], metric: string): number | undefined {
  let mean: number | undefined;
  for (const report of history) {
    const [value, step] = [numberAt(report, metric), report.training_iteration || 1];
    if (value !== undefined) mean = mean === undefined ? value : (1 / step) * (value + (step - 1) * mean);
  }
  return mean;
}

function meanOfLast(count: number, history: readonly Report[], metric: string): number | undefined {
  const values = [];
  for (let index = history.length - 1; index >= 0 && values.length < count; index--) {
    const value = numberAt(history[index]!, metric);
    if (value !== undefined) values.unshift(value);
  }
  return values.length > 0 ? values.reduce((a, b) => a + b) / values.length : undefined;
}

/** `undefined` if the metric was never reported as a number. */
export function scoreOf(
  history: readonly Report[],
  metric: string,
  mode: Mode,
  scope: Scope,
): number | undefined {
  if (scope === "avg") return runningMean(history, metric);
  if (scope !== "all") return meanOfLast(WINDOWS[scope], history, metric);
  const best = bestOf(history, mode, (report) => comparableAt(report, metric));
  return best ? numberAt(best, metric) : meanOfLast(1, history, metric);
}

/** The keys that have a number in any of these reports. */
export function numericKeys(reports: Iterable<Report>): string[] {
  const keys = new Set<string>();
  for (const report of reports) {
    for (const [key, value] of ownMetrics(report)) if (asNumber(value) !== undefined) keys.add(key);
  }
  return [...keys];
}

/** What to say of a metric that none of these reports has as a number. */
export function suggestMetric(metric: string, reports: Iterable<Report>): string {
  const all = [...reports];
  if (all.some((report) => typeof lookUp(report, metric) === "string"))
    return "It was reported as text, such as toFixed() gives. Report the number itself.";
  const suggestion = nearest(metric, numericKeys(all));
  return suggestion === undefined ? "No number was reported at all." : `Did you mean "${suggestion}"?`;
}
