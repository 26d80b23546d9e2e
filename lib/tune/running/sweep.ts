import { setMaxListeners } from "node:events";
import { join } from "node:path";
import { onAnyAbort } from "../../support/system/abort.js";
import { TorchDistributor } from "../../jobs/launcher/distributor.js";
import { TrainingError } from "../../jobs/launcher/training-error.js";
import type { RestoreOptions } from "../options.js";
import { type LoadedSweep, loadResult } from "../results/load.js";
import { readReports } from "../storage/reports.js";
import { openState, type State, type TrialState } from "../storage/state.js";
import type { SweepFolder } from "../storage/sweep-folder.js";
import { rewriteProgress } from "../storage/trial-folder.js";
import { findFullDisk } from "./full-disk.js";
import { Progress } from "./progress.js";
import { planSlots } from "./slots.js";
import { createStopping } from "./stopping.js";
import type { Trainable } from "./trainable.js";
import { type SweepContext, Trial } from "./trial.js";

/** The change of state, if any, that a restore makes to a trial of an earlier `fit()`. */
function afterRestore(
  trial: TrialState,
  wasStopped: boolean,
  options: RestoreOptions,
): Partial<TrialState> | undefined {
  const { resumeUnfinished = true, resumeErrored, restartErrored } = options;
  if (trial.status === "TERMINATED") return undefined;
  if (trial.status === "ERROR") {
    if (resumeErrored) return { status: "PENDING" };
    const folder = `${trial.folder.replace(/_restart\d+$/, "")}_restart${trial.failures}`;
    return restartErrored ? { status: "PENDING", folder } : undefined;
  }
  if (wasStopped || !resumeUnfinished) return { status: "TERMINATED" };
  return trial.status === "RUNNING" ? { status: "PENDING" } : undefined;
}

async function applyRestore(
  { folder: { path }, options, state, stopping, progress }: SweepContext,
  trials: TrialState[],
): Promise<void> {
  for (const [index, trial] of trials.entries()) {
    const history = await readReports(join(path, trial.folder));
    const changes = afterRestore(trial, history.at(-1)?.done === true, options);
    // The sweep may have ended between a trial's last report and that report's row in progress.csv.
    if (changes?.status === "TERMINATED") await rewriteProgress(join(path, trial.folder), history);
    if (changes) await state.update(trial, changes);
    if (changes?.folder) continue;
    for (const report of history) {
      stopping.replay(index, report);
      progress.remember(trial, report);
    }
  }
}

/** Resolves to the errors of the trials that failed. Either way, it settles only when no job is left. */
async function runPending(
  sweep: SweepContext,
  trials: TrialState[],
): Promise<Map<TrialState, Error | undefined>> {
  const { options, ending } = sweep;
  const pending = [...trials.entries()].filter(([, { status }]) => status === "PENDING");
  const slots = await planSlots(
    { ...options.distributor, signal: undefined },
    pending.length,
    options.maxConcurrentTrials,
  );
  const errors = new Map<TrialState, Error | undefined>();
  const queue = pending.values();
  await Promise.all(
    slots.map(async (slot) => {
      const distributor = new TorchDistributor(slot);
      try {
        for (const [index, trial] of queue) {
          ending.signal.throwIfAborted();
          errors.set(trial, await new Trial(sweep, index, trial).run(distributor));
        }
      } catch (error) {
        ending.abort(error);
      }
      // Now, and not when the sweep ends: another slot's trial may be waiting in the queue for these hosts.
      await distributor.close();
    }),
  );
  ending.signal.throwIfAborted();
  return errors;
}

const howToRestore = (path: string) => `Tuner.restore(${JSON.stringify(path)}, …) goes on with it.`;

function explainFullDisk(path: string, cause: unknown): unknown {
  const line = findFullDisk(cause);
  if (!line) return cause;
  const message = `The sweep stopped because a disk is full. Make room, and ${howToRestore(path)}\n${line}`;
  return Object.assign(new Error(message, { cause }), { code: /quota/i.test(line) ? "EDQUOT" : "ENOSPC" });
}

/** Makes the user's signals end the sweep, until the result is disposed of. */
function followSignals({ folder, options, ending }: SweepContext): Disposable {
  const signals = [options.signal, options.distributor?.signal].filter((signal) => signal !== undefined);
  const message = `The sweep was aborted by its signal. ${howToRestore(folder.location)}`;
  return onAnyAbort(signals, (cause) => ending.abort(new TrainingError("aborted", message, { cause })));
}

/** Runs what is left of the sweep in a folder, which the caller has locked. */
export async function runSweep(
  folder: SweepFolder,
  { settings, trials }: State,
  trainable: Trainable,
  options: RestoreOptions,
): Promise<LoadedSweep> {
  const { metric, mode, verbose = true } = options;
  const stopping = createStopping(options, settings.seed);
  const path = folder.location;
  const state = await openState(folder.path);
  const progress = new Progress(trials, { path, metric, verbose, expectedMetrics: stopping.metrics });
  const sweep = { folder, trainable, options, state, stopping, progress, ending: new AbortController() };
  setMaxListeners(0, sweep.ending.signal);
  try {
    using _ = followSignals(sweep);
    await applyRestore(sweep, trials);
    const errors = await runPending(sweep, trials);
    const [goal, results] = [{ metric, mode }, [] as LoadedSweep["results"]];
    for (const trial of trials) results.push(await loadResult(folder, trial, goal, errors.get(trial)));
    return { path, goal, results };
  } catch (error) {
    throw explainFullDisk(path, error);
  } finally {
    progress.finish();
    await state.close();
  }
}
