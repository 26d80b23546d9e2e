/** What each rank of a federated run does, from joining the others to the last round. */
import { setTimeout as sleep } from "node:timers/promises";
import { initProcessGroup, type ProcessGroup } from "../../distributed/index.js";
import { getDefaultGroup } from "../../distributed/init.js";
import type { Device } from "../../torch/index.js";
import { toErrorRecord } from "../../protocol/error-file.js";
import { encodeMetrics } from "../../protocol/metrics.js";
import { askAgent } from "../../rank/agent-link.js";
import { getContext } from "../../rank/context.js";
import { getCheckpoint, report } from "../../rank/report.js";
import { type Backend, type Experiment, readExperiment, type RunSpec } from "../experiment.js";
import { isInputError, rejectAsInputError } from "../input-errors.js";
import { warnOnRankZero } from "../warnings.js";
import { loadUsers } from "./batches.js";
import { CheckpointDraft, type Progress } from "./checkpoint.js";
import { Evaluator, type Scores } from "./evaluate.js";
import { Federation, type RunParts } from "./federation.js";
import { createModel } from "./model.js";
import { Clients } from "./round.js";
import { Server } from "./server.js";

/** Such as `train/loss` and `val/acc`. Round 0 is the model before any training. */
export type RoundMetrics = { round: number; seconds: number } & Record<string, number>;

export interface Outcome {
  /** The metrics of each round from 0, those before a resume included. Empty on ranks other than 0. */
  history: RoundMetrics[];
  /** The round and the value of the best validation by `best_model_criterion`. */
  best: { round: number; value: number } | undefined;
}

/** Where rank 0's results go. */
export interface Reporter {
  wantsCheckpoints: boolean;
  lastCheckpoint(): string | undefined;
  /** Called before the first report, once it is known whether that checkpoint is resumed. */
  begin(resumes: boolean): Promise<void> | void;
  report(metrics: RoundMetrics, checkpoint?: string): Promise<void>;
}

function progressLine(metrics: RoundMetrics, rounds: number): string {
  const shown = Object.entries(metrics)
    .filter(([name]) => /^(train\/loss|val\/|test\/|privacy\/)/.test(name))
    .map(([name, value]) => `${name} ${Number(value.toPrecision(4))}`);
  const dropped = metrics["train/dropped"] ? [`dropped ${metrics["train/dropped"]} clients of weight 0`] : [];
  return [`round ${metrics.round}/${rounds}`, ...shown, ...dropped, `${metrics.seconds.toFixed(2)} s`].join(
    "  ",
  );
}

async function createParts(experiment: Experiment, group: ProcessGroup): Promise<RunParts> {
  const { settings } = experiment;
  const users = await loadUsers(experiment, "train");
  const evaluators: RunParts["evaluators"] = {};
  for (const split of ["val", "test"] as const) {
    if (!settings.data[split].exists) continue;
    evaluators[split] = new Evaluator(experiment, split, await loadUsers(experiment, split), group);
  }
  const model = await createModel(experiment, getContext().device as Device);
  const clients = new Clients(experiment, model, users, group);
  warnOfLimits(experiment, model.parts(model.global).buffers.numel(), users.length);
  const server = group.rank === 0 ? new Server(settings, model) : undefined;
  const draft = server && new CheckpointDraft(settings, model, server);
  return { settings, group, model, clients, population: users.length, evaluators, server, draft };
}

/** These depend on the data or the model, so reading the config could not find them. */
function warnOfLimits({ settings }: Experiment, buffers: number, population: number): void {
  const [, most] = settings.clientsPerRound;
  if (most > population && most < Infinity) {
    warnOnRankZero(`num_clients_per_iteration is ${most}, but there are only ${population} clients.`);
  }
  if (settings.privacy && buffers > 0) {
    warnOnRankZero("Under differential privacy, buffers such as BatchNorm's keep their first values.");
  }
}

async function runRounds(parts: RunParts, reporter: Reporter): Promise<Outcome> {
  const { settings, group, model } = parts;
  using draft = parts.draft;
  // Only rank 0 is sure to see the checkpoint.
  const last = draft && reporter.lastCheckpoint();
  const restored = last ? await draft.restore(last).catch(rejectAsInputError) : undefined;
  if (draft) await reporter.begin(restored !== undefined);
  if (restored) console.log(`resuming after round ${restored.progress.round}`);
  const resumed = await group.broadcastObject(restored?.progress, 0);
  await group.broadcast(model.global, 0);

  const progress: Progress = resumed ?? { round: 0, best: null, numLrDecays: 0, privacySpent: [] };
  const federation = new Federation(parts, progress);
  const history = (restored?.history ?? []) as RoundMetrics[];

  async function record(runRound: () => Promise<Scores>): Promise<void> {
    const start = performance.now();
    const scores = await runRound();
    const { round } = progress;
    const metrics = { round, ...scores, seconds: (performance.now() - start) / 1000 };
    if (!draft) return;
    history.push(metrics);
    draft.addMetrics(metrics);
    console.log(progressLine(metrics, settings.rounds));
    const { checkpoint, backup } = settings.every;
    const isDue = round === settings.rounds || round % checkpoint === 0 || round % backup === 0;
    await reporter.report(
      metrics,
      isDue && reporter.wantsCheckpoints ? await draft.save(progress) : undefined,
    );
  }

  if (!resumed) await record(() => federation.begin());
  while (progress.round < settings.rounds) await record(() => federation.nextRound());
  return { history, best: progress.best ?? undefined };
}

export async function train(experiment: Experiment, backend: Backend, reporter: Reporter): Promise<Outcome> {
  const existing = getDefaultGroup();
  // A hierarchical group is on Gloo between its hosts.
  const fits = backend === existing?.backend || (backend === "gloo" && existing?.backend === "hierarchical");
  if (existing && backend !== "auto" && !fits) {
    throw new TypeError(
      `This job already has a ${existing.backend} group, so the backend cannot be "${backend}".`,
    );
  }
  const group = existing ?? (await initProcessGroup({ backend }));
  const outcome = await runRounds(await createParts(experiment, group), reporter);
  // After an error the group stays open: closing it would make the other ranks fail first, and be named as the cause.
  if (!existing) await group.destroy();
  return outcome;
}

/** The keys of the reports that tell the driver something other than a round's metrics. */
export const ReportKey = { resumes: "federated/resumes", inputError: "federated/inputError" } as const;

/** How long a rank that has reported an error in the input waits for the driver to end the job. */
const STOP_WAIT_MS = 60_000;

/** The driver answers by refusing the report, which `report()` would warn of, and by ending the job. */
async function reportInputError(error: Error): Promise<void> {
  const metrics = encodeMetrics({ [ReportKey.inputError]: toErrorRecord(error) });
  try {
    askAgent({ type: "report", rank: getContext().rank, metrics });
  } catch {
    // If this rank ended first, the others would print that they lost it.
    await sleep(STOP_WAIT_MS);
  }
}

/** The entry of the job that `runFederated()` starts. */
export async function trainInJob(spec: RunSpec, wantsCheckpoints: boolean): Promise<Outcome> {
  try {
    return await train(await readExperiment(spec), spec.backend, {
      wantsCheckpoints,
      lastCheckpoint: getCheckpoint,
      begin: (resumes) => report({ [ReportKey.resumes]: resumes }),
      report: (metrics, checkpoint) => report(metrics, { checkpoint }),
    });
  } catch (error) {
    if (isInputError(error)) await reportInputError(error);
    throw error;
  }
}
