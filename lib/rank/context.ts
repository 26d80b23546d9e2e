import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { decodeMetrics } from "../protocol/metrics.js";
import { CONFIG_FILE, type Context, Variable } from "../protocol/rank.js";
import { usesRunState } from "../support/system/run-state.js";
import { integerVariable, LAUNCHERS, placeInJob, statedPlace } from "./launchers.js";

/**
 * This process's place in its job: its rank, the number of ranks, its device and so on. It works under our launcher,
 * torchrun, srun and mpirun. A process that none of them started is rank 0 of 1.
 *
 * @example
 * const { rank, worldSize, device } = getContext();
 * model.to(device);
 * if (rank === 0) console.log(`Training on ${worldSize} ranks`);
 */
export function getContext(): Context {
  const workspace = process.env[Variable.workspace];
  const file = workspace && join(workspace, CONFIG_FILE);
  if (!file || !existsSync(file)) return getPlace();
  usesRunState("getContext()");
  return { ...getPlace(), config: decodeMetrics(readFileSync(file, "utf8")) };
}

function getPlace(): Context {
  const job = placeInJob();
  if (job) return job;
  const {
    launcher,
    rank = 0,
    localRank = 0,
    worldSize = 1,
    localWorldSize = 1,
    nodeRank = 0,
  } = statedPlace();
  return {
    rank,
    localRank,
    worldSize,
    localWorldSize,
    // mpirun does not number its hosts. This is right when it fills equal hosts in turn, its default.
    nodeRank: LAUNCHERS[launcher]!.nodeRank ? nodeRank : Math.ceil((rank - localRank) / localWorldSize),
    restartCount: integerVariable("TORCHELASTIC_RESTART_COUNT") ?? 0,
    device: "cpu",
  };
}
