import { getContext } from "../rank/context.js";
import { warnOnce } from "../support/validation/warnings.js";

/** For what every rank finds alike, since each reads all the data. */
export function warnOnRankZero(message: string): void {
  if (getContext().rank === 0) warnOnce(message);
}
