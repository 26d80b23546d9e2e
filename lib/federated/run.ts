import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { TorchDistributor } from "../jobs/launcher/distributor.js";
import { TrainingError } from "../jobs/launcher/training-error.js";
import { type ErrorRecord, fromErrorRecord } from "../protocol/error-file.js";
import { hasAgent } from "../rank/agent-link.js";
import { getContext } from "../rank/context.js";
import { findLauncher } from "../rank/launchers.js";
import { getCheckpoint, report } from "../rank/report.js";
import { warn, warnOnce } from "../support/validation/warnings.js";
import { type Experiment, readExperiment, type RunSpec } from "./experiment.js";
import { type FederatedOptions, readFederatedOptions, toRunSpec } from "./options.js";
import { OutputFolder } from "./output.js";
import { type Outcome, ReportKey, type RoundMetrics, train, trainInJob } from "./training/rank.js";

export interface FederatedResult extends Outcome {
  /** The models' safetensors files, given an `outputPath`. There is a best one only after a validation. */
  models: { latest?: string; best?: string };
}

interface Run extends FederatedOptions {
  spec: RunSpec;
  experiment: Experiment;
  output: OutputFolder | undefined;
}

/** Whether to train on the ranks of a job that this process is already in, such as a tuning trial or torchrun's. */
function joinsJob({ distributor }: FederatedOptions): boolean {
  const launcher = findLauncher();
  if (hasAgent() || launcher === "torchrun") return true;
  // srun and mpirun also start drivers, and programs that have nothing to do with each other.
  const { worldSize } = launcher ? getContext() : { worldSize: 1 };
  if (worldSize === 1) return false;
  if (!distributor && process.env.MASTER_ADDR) return true;
  warnOnce(
    `${launcher} started ${worldSize} processes, and each makes a federated run of its own. To make one run on ` +
      "them all, set MASTER_ADDR and MASTER_PORT, and ask for no processes of its own.",
  );
  return false;
}

function inputFailure(record: ErrorRecord, rank: number): TrainingError {
  const error = new TrainingError("failed", record.message, { cause: fromErrorRecord(record) });
  return Object.assign(error, { rank });
}

function launch({ spec, experiment, output, distributor: options = {}, onRound }: Run): Promise<Outcome> {
  const distributor = new TorchDistributor({
    ...options,
    files: [...(options.files ?? []), ...experiment.files],
    storagePath: output?.checkpoints,
  });
  output?.open();
  const wantsCheckpoints = output !== undefined || Boolean(options.maxRestarts);
  return distributor.start(trainInJob, {
    args: [spec, wantsCheckpoints],
    async onReport({ rank, metrics, checkpoint }) {
      if (ReportKey.inputError in metrics)
        throw inputFailure(metrics[ReportKey.inputError] as ErrorRecord, rank);
      if (ReportKey.resumes in metrics) output?.begin(metrics[ReportKey.resumes] === true);
      // A task may make reports of its own.
      if (typeof metrics.round !== "number" || !("seconds" in metrics)) return;
      await output?.record(metrics, checkpoint);
      await onRound?.(metrics as RoundMetrics);
    },
  }).result;
}

let runsInThisJob = 0;

function runInJob({ spec, experiment, output, distributor, onRound }: Run): Promise<Outcome> {
  if (distributor) {
    throw new TypeError("Inside a job, a federated run uses that job's ranks, so it cannot choose its own.");
  }
  output?.open();
  // The job's checkpoint may be the user's own, or that of an earlier run in the same job.
  const mark = `federated-run-${++runsInThisJob}`;
  return train(experiment, spec.backend, {
    wantsCheckpoints: output !== undefined || hasAgent(),
    lastCheckpoint() {
      const ofJob = getCheckpoint();
      return ofJob && existsSync(join(ofJob, mark)) ? ofJob : output?.lastCheckpoint();
    },
    begin: (resumes) => output?.begin(resumes),
    async report(metrics, checkpoint) {
      await output?.record(metrics, checkpoint && (await output.commit(checkpoint)));
      await onRound?.(metrics);
      if (checkpoint) writeFileSync(join(checkpoint, mark), "");
      await report(metrics, { checkpoint });
      if (checkpoint) rmSync(join(checkpoint, mark));
    },
  });
}

/**
 * Simulates federated learning, as a FLUTE config describes it. In each round, some clients train a copy of the model
 * on their own data, and a server combines their updates.
 *
 * It starts a job of its own. Inside a job, such as a sweep's trial, it trains on that job's ranks instead, and all
 * of them must call it.
 *
 * @param given The config, the task, where the output goes, and how many processes to use.
 * @returns The metrics of each round, the best validation, and the paths of the saved models.
 *
 * @example
 * const { history, models } = await runFederated({
 *   config: "config.yaml",
 *   task: "ecg_cnn",
 *   outputPath: "out",
 *   distributor: { numProcesses: 2 },
 * });
 */
export async function runFederated(given: FederatedOptions): Promise<FederatedResult> {
  const options = readFederatedOptions(given);
  const spec = await toRunSpec(options);
  const experiment = await readExperiment(spec);
  const { outputPath, onWarning = warn } = options;
  const joins = joinsJob(options);
  const isRankZero = !joins || getContext().rank === 0;
  if (isRankZero) for (const warning of experiment.warnings) onWarning(warning);

  using output =
    isRankZero && outputPath !== undefined ? new OutputFolder(outputPath, experiment) : undefined;
  const outcome = await (joins ? runInJob : launch)({ ...options, spec, experiment, output });
  return { ...outcome, models: output?.models() ?? {} };
}
