import { resolve } from "node:path";
import { encodeMetrics, type Metrics } from "../protocol/metrics.js";
import { usesRunState } from "../support/system/run-state.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { checkBoolean } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { checkPathOrEmpty } from "../support/validation/path.js";
import { isObject } from "../support/validation/records.js";
import { warnOnce } from "../support/validation/warnings.js";
import { askAgent, hasAgent } from "./agent-link.js";
import { placeInJob } from "./launchers.js";

export interface ReportOptions {
  /** A folder to copy as the job's latest checkpoint. Only rank 0 may pass one, unless `sharded` is true. */
  checkpoint?: string | URL;
  /** Every rank passes a folder, and the checkpoint holds the files of all. The call waits for the other ranks. */
  sharded?: boolean;
}

function sendReport(metrics: Metrics, options: ReportOptions): void {
  if (!isObject(metrics)) throw invalidArgument("metrics", "an object such as { loss: 0.25 }", metrics);
  const rules = { checkpoint: checkPathOrEmpty, sharded: checkBoolean };
  const { checkpoint, sharded } = readOptions("report()", options, rules);
  if (!hasAgent()) return;
  askAgent({
    type: "report",
    rank: placeInJob()?.rank ?? 0,
    metrics: encodeMetrics(metrics),
    checkpoint: checkpoint && resolve(checkpoint),
    sharded,
  });
}

/**
 * Sends metrics to the driver, as a `"report"` event. The work is done by the time that the call returns, so it
 * need not be awaited, and the checkpoint's folder may be reused at once. Outside a job it does nothing.
 */
export async function report(metrics: Metrics, options: ReportOptions = {}): Promise<void> {
  try {
    sendReport(metrics, options);
  } catch (error) {
    // A loop that neither awaits this nor yields would never see the rejection, and would train on with nothing saved.
    if (hasAgent()) warnOnce(`report() failed: ${(error as Error).message}`);
    throw error;
  }
}

/** The folder of the latest checkpoint, to read from, or `undefined` if there is none. */
export function getCheckpoint(): string | undefined {
  usesRunState("getCheckpoint()");
  return hasAgent() ? askAgent({ type: "get-checkpoint" }).checkpoint : undefined;
}
