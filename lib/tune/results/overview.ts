/** The table of trials that the terminal and the page both show. */
import { lookUp } from "../../support/records/values.js";
import { columnsOf } from "../storage/csv.js";
import { variedKeys } from "../storage/names.js";
import { ownMetrics } from "../storage/reports.js";
import { STATUSES } from "../storage/state.js";
import type { LoadedSweep } from "./load.js";
import type { Result } from "./result.js";

export type TrialView = Pick<Result, "trialId" | "status" | "config" | "metrics">;
type ShownTrial = Omit<TrialView, "status"> & { status: (typeof SHOWN_STATUSES)[number] };

const SHOWN_STATUSES = [...STATUSES, "STOPPED EARLY"] as const;

/** Tells the trials that were stopped early from those that finished. To programs, both are "TERMINATED". */
export function viewsOf({ results, stoppedEarly }: LoadedSweep): ShownTrial[] {
  return results.map((result) => {
    const { trialId, status, config, metrics } = result;
    return { trialId, config, metrics, status: stoppedEarly?.has(result) ? "STOPPED EARLY" : status };
  });
}

export interface Table {
  columns: string[];
  rows: unknown[][];
}

/** Such as "8 trials: 2 running, 6 terminated". */
export function countStatuses(trials: readonly ShownTrial[], noun = "trial"): string {
  const counts = SHOWN_STATUSES.flatMap((status) => {
    const count = trials.filter((trial) => trial.status === status).length;
    return count > 0 ? `${count} ${status === "ERROR" ? "failed" : status.toLowerCase()}` : [];
  });
  return `${trials.length} ${noun}${trials.length === 1 ? "" : "s"}: ${counts.join(", ")}`;
}

export const summaryOf = (sweep: LoadedSweep): string =>
  countStatuses(viewsOf(sweep), sweep.isOfJobs ? "job" : "trial");

/** A row for each trial, with the parameters that differ and the last report. The sweep's metric comes first. */
export function overview(
  trials: readonly ShownTrial[],
  metric: string | undefined,
  parameters = variedKeys(trials.map(({ config }) => config)),
): Table {
  const reported = columnsOf(trials.map(({ metrics }) => ownMetrics(metrics)));
  const metricKeys = reported.sort((a, b) => Number(b === metric) - Number(a === metric));
  const headings = parameters.map((key) => (reported.includes(key) ? `config/${key}` : key));
  return {
    columns: ["trial", "status", ...headings, "iter", "time (s)", ...metricKeys],
    rows: trials.map(({ trialId, status, config, metrics }) => [
      trialId,
      status,
      ...parameters.map((key) => lookUp(config, key)),
      metrics.training_iteration,
      typeof metrics.time_total_s === "number" ? Math.round(metrics.time_total_s * 10) / 10 : undefined,
      ...metricKeys.map((key) => lookUp(metrics, key)),
    ]),
  };
}
