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
 * Sends metrics from a rank to the driver, which gets them as a `"report"` event. It can also store a checkpoint.
 *
 * The work is done by the time that the call returns. So you need not await it, and may reuse the checkpoint's folder
 * at once. Outside a job it does nothing.
 *
 * @param metrics Numbers, bigints, strings, booleans and one-element tensors, also in arrays and objects.
 * @param options The checkpoint to store with this report, if any.
 *
 * @example
 * await report({ step, loss: 0.25 });
 *
 * if (getContext().rank === 0) {
 *   await torch.save(model.stateDict(), `${folder}/model.pt`);
 *   await report({ step }, { checkpoint: folder });
 * }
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

/**
 * Finds the latest checkpoint that was passed to `report()`, in this job or in an earlier one with the same
 * `storagePath`. Any rank may call it, on any host.
 *
 * @returns A folder to read from, or `undefined` if there is no checkpoint yet.
 *
 * @example
 * const latest = getCheckpoint();
 * if (latest) model.loadStateDict(await torch.load(`${latest}/model.pt`));
 */
export function getCheckpoint(): string | undefined {
  usesRunState("getCheckpoint()");
  return hasAgent() ? askAgent({ type: "get-checkpoint" }).checkpoint : undefined;
}
