import type { EnvChanges } from "../../protocol/messages.js";
import { type Context, Variable } from "../../protocol/rank.js";

/**
 * Puts a rank's own data files in its context. The host's list is taken out of the rank's environment, so that the ranks
 * of a job which it starts in turn do not take those files for theirs.
 */
export function dataFileVariables(env: NodeJS.ProcessEnv, localRank: number): EnvChanges {
  const ofHost = env[Variable.dataFiles];
  if (!ofHost) return {};
  const context: Context = {
    ...(JSON.parse(env[Variable.context]!) as Context),
    dataFiles: (JSON.parse(ofHost) as string[][])[localRank],
  };
  return { [Variable.context]: JSON.stringify(context), [Variable.dataFiles]: null };
}
