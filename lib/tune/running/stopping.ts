import { flatten, numberAt } from "../../support/records/values.js";
import { Rungs } from "../asha.js";
import type { TunerOptions } from "../options.js";
import { requireGoal } from "../results/goal.js";
import type { Report } from "../storage/reports.js";

export interface Stopping {
  /** The metrics that a trial must report for the sweep to work as it was asked to. */
  metrics: string[];
  /** Whether a trial should end with this report. */
  decide(trial: number, id: string, report: Report): Promise<boolean>;
  /** Shows the scheduler a report from before a restore. */
  replay(trial: number, report: Report): void;
}

export function createStopping(options: TunerOptions, seed: number): Stopping {
  const { scheduler, stop = {} } = options;
  const goal = scheduler && requireGoal("ASHAScheduler", scheduler, options);
  const rungs = goal && new Rungs(scheduler, { ...goal, seed });
  const limits = typeof stop === "function" ? [] : [...flatten(stop)];
  const metrics = [options.metric, goal?.metric, scheduler?.timeAttr, ...limits.map(([metric]) => metric)];
  return {
    metrics: [...new Set(metrics.filter((metric) => metric !== undefined))],
    async decide(trial, id, report) {
      const isBehind = rungs?.record(trial, report) ?? false;
      if (typeof stop === "function" && (await stop(id, report))) return true;
      return isBehind || limits.some(([metric, limit]) => (numberAt(report, metric) ?? NaN) >= Number(limit));
    },
    replay: (trial, report) => void rungs?.record(trial, report),
  };
}
