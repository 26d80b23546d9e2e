import { type Check, checkString, choiceOf } from "../../support/validation/checks.js";
import { type Mode, MODES } from "./scores.js";

/** What makes one trial better than another. */
export interface Goal {
  /** Nested keys are joined with "/". */
  metric?: string;
  mode?: Mode;
}

export const GOAL_CHECKS: Record<keyof Goal, Check> = { metric: checkString, mode: choiceOf(MODES) };

/** `owner` is what the user called. */
export function requireGoal(owner: string, given: Goal, defaults: Goal): Required<Goal> {
  const { metric = defaults.metric, mode = defaults.mode } = given;
  if (metric !== undefined && mode !== undefined) return { metric, mode };
  const missing = [metric === undefined && "a metric", mode === undefined && "a mode"].filter(Boolean);
  throw new TypeError(
    `${owner} needs ${missing.join(" and ")}. Pass { metric: "${metric ?? "loss"}", mode: "${mode ?? "min"}" } ` +
      "or the like, to it or to the Tuner.",
  );
}
