import { type Context, Variable } from "../protocol/rank.js";

/** This process's place in its job, whether we or torchrun started it. Outside a job it is a world of one. */
export function getContext(): Context {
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
