import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { decodeMetrics } from "../protocol/metrics.js";
import { CONFIG_FILE, type Context, Variable } from "../protocol/rank.js";

/** This process's place in its job, whether we or torchrun started it. Outside a job it is a world of one. */
export function getContext(): Context {
  const workspace = process.env[Variable.workspace];
  const file = workspace && join(workspace, CONFIG_FILE);
  if (!file || !existsSync(file)) return getPlace();
  return { ...getPlace(), config: decodeMetrics(readFileSync(file, "utf8")) };
}

export function getPlace(): Omit<Context, "config"> {
  const { env } = process;
  const ours = env[Variable.context];
  if (ours) return JSON.parse(ours) as Context;
  return {
    rank: Number(env.RANK || 0),
    localRank: Number(env.LOCAL_RANK || 0),
    worldSize: Number(env.WORLD_SIZE || 1),
    localWorldSize: Number(env.LOCAL_WORLD_SIZE || 1),
    nodeRank: Number(env.GROUP_RANK || 0),
    restartCount: Number(env.TORCHELASTIC_RESTART_COUNT || 0),
    device: "cpu",
  };
}
