import { writeFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { Command, Option } from "commander";
import { writeLargeFileSync } from "../support/records/atomic.js";
import { stringifyJson } from "../support/records/json.js";
import { flatten } from "../support/records/values.js";
import { renderPage } from "../tune/page/page.js";
import type { Goal } from "../tune/results/goal.js";
import { ResultGrid } from "../tune/results/grid.js";
import { type LoadedSweep, loadSweep } from "../tune/results/load.js";
import { overview, summaryOf, viewsOf } from "../tune/results/overview.js";
import { rank } from "../tune/results/ranking.js";
import { MODES, type Scope, SCOPES, scoreOf, suggestMetric } from "../tune/results/scores.js";
import { printable, textTable } from "../tune/results/text.js";
import { csvTable } from "../tune/storage/csv.js";
import { toLocation, toPath } from "../support/validation/path.js";
import { printResult } from "./print.js";

interface Flags extends Goal {
  scope: Scope;
  csv?: true;
  json?: true;
  html?: string;
}

function toTable(sweep: LoadedSweep, scope: Scope): string {
  const { goal, results } = sweep;
  const { verdict } = rank(results, goal, scope);
  const failures = results.flatMap(({ trialId, error }) =>
    error ? printable(`${trialId} failed: ${error.message.split("\n")[0]}`) : [],
  );
  const notes = [summaryOf(sweep), ...failures, ...(verdict ? [verdict] : [])];
  return [...textTable(overview(viewsOf(sweep), goal.metric)), "", ...notes].join("\n");
}

/** The data frame's rows with each trial's status and error, and a row too for a trial that never reported. */
function toRows(sweep: LoadedSweep, scope: Scope): Map<string, unknown>[] {
  const { metric, mode } = sweep.goal;
  const filter = scope === "all" && metric && mode ? { filterMetric: metric, filterMode: mode } : {};
  const reported = new Map(new ResultGrid(sweep).getDataframe(filter).map((row) => [row.logdir, row]));
  return sweep.results.map(({ trialId, status, config, error }) => {
    const row = reported.get(trialId);
    const values = row ? Object.entries(row) : flatten(config, "config/");
    return new Map([
      ["trial_id", trialId],
      ["trial_status", status],
      ...values,
      ["trial_error", error?.message ?? null],
    ]);
  });
}

function toJson(rows: Map<string, unknown>[]): string {
  return stringifyJson(
    rows.map((row) => Object.fromEntries(row)),
    { indent: 2, strict: true },
  );
}

function checkReported({ results }: LoadedSweep, metric: string): void {
  if (results.some(({ history }) => scoreOf(history, metric, "max", "last") !== undefined)) return;
  const advice = suggestMetric(
    metric,
    results.map(({ metrics }) => metrics),
  );
  throw new Error(printable(`No trial reported a number for "${metric}". ${advice}`));
}

async function showResults(folder: string, { metric, mode, scope, csv, json, html }: Flags): Promise<void> {
  const sweep = await loadSweep(toLocation("the sweep's folder", folder), { metric, mode });
  if (metric !== undefined) checkReported(sweep, metric);
  if (html !== undefined) {
    const file = toPath("--html", html);
    await mkdir(dirname(file), { recursive: true });
    const page = renderPage(sweep, scope);
    writeLargeFileSync(file, (descriptor) => writeFileSync(descriptor, page));
    console.error(`Wrote ${file}`);
  }
  if (csv) printResult(csvTable(toRows(sweep, scope)).slice(0, -1));
  else if (json) printResult(toJson(toRows(sweep, scope)));
  else if (html === undefined) printResult(toTable(sweep, scope));
}

export default function resultsCommand(): Command {
  return new Command()
    .description(
      "Show the trials of a sweep, ours or Ray Tune's, or the jobs in a log folder, finished or not.",
    )
    .argument("<folder>", "the sweep's folder, or a logDir")
    .option("--metric <name>", "the metric that scores a trial (default: the sweep's)")
    .addOption(new Option("--mode <mode>", "which score is the best (default: the sweep's)").choices(MODES))
    .addOption(
      new Option("--scope <scope>", "which of a trial's values count").choices(SCOPES).default("last"),
    )
    .addOption(new Option("--csv", "print a row for each trial as CSV").conflicts("json"))
    .option("--json", "print the same rows as JSON")
    .option(
      "--html <file>",
      "write one page with learning curves, the trials, and parameters against the score",
    )
    .action(showResults);
}
