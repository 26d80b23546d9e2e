import { cpus } from "node:os";
import { fastPythonVariables, pythonPathFor } from "../../addon/python-environment.js";
import type { EnvChanges, ProcessSpec } from "../../protocol/messages.js";
import { Variable } from "../../protocol/rank.js";
import { LAUNCHERS } from "../../rank/launchers.js";
import { countCpus } from "../../support/system/hardware.js";
import { dataFileVariables } from "./data-files.js";

function withChanges(env: NodeJS.ProcessEnv, changes: EnvChanges): NodeJS.ProcessEnv {
  const entries = Object.entries({ ...env, ...changes });
  return Object.fromEntries(entries.filter(([, value]) => value !== null)) as NodeJS.ProcessEnv;
}

/** What every rank on this host starts from: the agent's own environment with the user's changes. */
export function hostEnvironment(changes: EnvChanges, workspace: string, socket: string): NodeJS.ProcessEnv {
  return withChanges(process.env, { ...changes, [Variable.workspace]: workspace, [Variable.socket]: socket });
}

/** libtorch starts a thread for each of the host's cores, even where a container or Slurm allows it only a few. */
function threadLimit(): NodeJS.ProcessEnv {
  const allowed = countCpus();
  return allowed < cpus().length ? { OMP_NUM_THREADS: String(allowed) } : {};
}

/**
 * Under mpirun, Open MPI's variables describe the agent. DeepSpeed and others hold them against torchrun's, so a rank
 * gets its own place in both.
 */
function openMpiPlace(host: NodeJS.ProcessEnv, { env }: ProcessSpec): EnvChanges {
  const changes: EnvChanges = {};
  for (const field of ["rank", "worldSize", "localRank", "localWorldSize"] as const) {
    const [name, value] = [LAUNCHERS["Open MPI"]![field]!, env[LAUNCHERS.torchrun![field]!]];
    if (name in host && value) changes[name] = value;
  }
  return changes;
}

export function rankEnvironment(
  host: NodeJS.ProcessEnv,
  spec: ProcessSpec,
  errorFile: string,
): NodeJS.ProcessEnv {
  const env = withChanges(
    { ...threadLimit(), ...spec.envDefaults, ...host },
    { ...openMpiPlace(host, spec), ...spec.env },
  );
  return withChanges(env, {
    PYTHONPATH: pythonPathFor(env),
    ...(env[Variable.fastPython] && fastPythonVariables(env)),
    ...dataFileVariables(env, spec.localRank),
    TORCHELASTIC_ERROR_FILE: errorFile,
    [Variable.resultFile]: spec.resultFile ?? null,
  });
}
