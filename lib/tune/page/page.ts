/** A sweep as one page that needs nothing else. */
import { createHash } from "node:crypto";
import { basename } from "node:path";
import type { LoadedSweep } from "../results/load.js";
import { overview, summaryOf, viewsOf } from "../results/overview.js";
import { rank } from "../results/ranking.js";
import { numericKeys, type Scope } from "../results/scores.js";
import { clip, formatValue } from "../results/text.js";
import { variedKeys } from "../storage/names.js";
import type { Report } from "../storage/reports.js";
import { SCRIPT, STYLE } from "./assets.js";
import { type Entry, learningCurves, scoresByParameter, trialAttributes } from "./charts.js";
import { element, Markup } from "./markup.js";

const MAX_CHARTS = 24;
const MAX_CELL_LENGTH = 1000;
const SCRIPT_HASH = createHash("sha256").update(SCRIPT).digest("base64");
const POLICY = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${SCRIPT_HASH}'`;

function* allReports({ results }: LoadedSweep): Iterable<Report> {
  for (const { history } of results) yield* history;
}

function chartSection(
  title: string,
  keys: string[],
  draw: (key: string) => Markup | undefined,
): Markup | false {
  const charts = keys.slice(0, MAX_CHARTS).flatMap((key) => draw(key) ?? []);
  const note = keys.length > MAX_CHARTS && element("p", {}, `The first ${MAX_CHARTS} of ${keys.length}.`);
  const content = [element("h2", {}, title), note, element("div", { class: "charts" }, charts)];
  return charts.length > 0 && element("section", {}, content);
}

function trialTable(sweep: LoadedSweep, entries: Entry[], metric: string | undefined): Markup {
  const { columns, rows } = overview(viewsOf(sweep), metric);
  const classes = columns.map((_, column) => rows.some((row) => typeof row[column] === "number") && "number");
  const header = columns.map((name, column) =>
    element("th", { class: classes[column] }, element("button", {}, name)),
  );
  const cell = (value: unknown, column: number) => {
    const text = clip(formatValue(value), MAX_CELL_LENGTH);
    const attributes = { class: classes[column], title: text.length > 30 && text };
    return element("td", { ...attributes, "data-number": typeof value === "number" && value }, text);
  };
  const body = rows.map((row, index) => element("tr", trialAttributes(entries[index]!), row.map(cell)));
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, header)),
    element("tbody", {}, body),
  );
  return element(
    "section",
    {},
    element("h2", {}, sweep.isOfJobs ? "Jobs" : "Trials"),
    element("div", { class: "scroller" }, table),
  );
}

function failureSection({ results }: LoadedSweep): Markup | false {
  const failures = results.flatMap(({ trialId, error }) => {
    if (!error) return [];
    const summary = element("summary", {}, `${trialId}: ${clip(error.message.split("\n")[0]!, 200)}`);
    return element(
      "details",
      {},
      summary,
      element("pre", {}, (error.cause as Error | undefined)?.stack ?? error.stack),
    );
  });
  return failures.length > 0 && element("section", {}, element("h2", {}, "Failures"), failures);
}

/** Without a metric of its own, a sweep is shown by the first that it reported. */
export function renderPage(sweep: LoadedSweep, scope: Scope): string {
  const { path, goal, results } = sweep;
  const numeric = numericKeys(allReports(sweep));
  const xKey = sweep.isOfJobs && numeric.includes("step") ? "step" : "training_iteration";
  const reported = numeric.filter((key) => key !== xKey);
  const metric = goal.metric ?? reported[0];
  const { scores, best, verdict } = rank(
    results,
    { metric, mode: goal.metric ? goal.mode : undefined },
    scope,
  );
  const entries = results.map((result, index) => ({
    index,
    result,
    score: scores[index],
    isBest: result === best,
    stoppedEarly: sweep.stoppedEarly?.has(result) ?? false,
  }));
  // SVG draws the last mark on top.
  const layers = entries.toSorted((a, b) => Number(a.isBest) - Number(b.isBest));
  const metrics = metric === undefined ? [] : [...new Set([metric, ...reported])];
  const parameters = variedKeys(results.map(({ config }) => config));

  const head = [
    element("meta", { charset: "utf-8" }),
    element("meta", { "http-equiv": "Content-Security-Policy", content: POLICY }),
    element("meta", { name: "viewport", content: "width=device-width, initial-scale=1" }),
    element("title", {}, basename(path)),
    element("style", {}, new Markup(STYLE)),
  ];
  const body = [
    element("h1", {}, basename(path)),
    element("p", {}, summaryOf(sweep)),
    entries.some(({ stoppedEarly }) => stoppedEarly) &&
      element("p", {}, "A dashed curve or a hollow dot was stopped early."),
    verdict && element("p", {}, verdict),
    chartSection("Learning curves", metrics, (key) => learningCurves(layers, key, xKey)),
    chartSection("Parameters against the score", parameters, (key) =>
      scoresByParameter(layers, key, `${metric} (${scope})`),
    ),
    trialTable(sweep, entries, metric),
    failureSection(sweep),
    element("script", {}, new Markup(SCRIPT)),
  ];
  return `<!doctype html>\n${element("html", { lang: "en" }, element("head", {}, head), element("body", {}, body)).source}\n`;
}
