import { flatten } from "../../support/records/values.js";
import { configOf } from "../storage/reports.js";
import type { Goal } from "./goal.js";
import type { Result } from "./result.js";
import { bestOf, comparableAt, type Scope, scoreOf } from "./scores.js";
import { formatPairs, formatValue, printable } from "./text.js";

export interface Ranking {
  /** Each trial's score. Without a mode, `"all"` has none. */
  scores: (number | undefined)[];
  best: Result | undefined;
  /** A sentence on the best trial. */
  verdict: string | undefined;
}

/** For showing a sweep, which unlike `getBestResult()` goes on when there is no best trial. */
export function rank(results: readonly Result[], { metric, mode }: Goal, scope: Scope): Ranking {
  const canScore = metric !== undefined && (mode !== undefined || scope !== "all");
  const scores = results.map(({ history }) =>
    canScore ? scoreOf(history, metric, mode!, scope) : undefined,
  );
  const index =
    mode && bestOf(scores.keys(), mode, (at) => (Number.isFinite(scores[at]) ? scores[at] : undefined));
  if (index === undefined) return { scores, best: undefined, verdict: undefined };
  const best = results[index]!;
  const bestReport =
    scope === "all" ? bestOf(best.history, mode!, (report) => comparableAt(report, metric!)) : undefined;
  const score = `${metric} = ${formatValue(scores[index])} (${mode}, ${scope})`;
  const verdict = printable(
    `Best trial: ${best.trialId}, with ${score}. ${formatPairs(flatten(configOf(bestReport) ?? best.config))}`,
  );
  return { scores, best, verdict: verdict.trimEnd() };
}
