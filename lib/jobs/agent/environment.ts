import { fastPythonVariables, pythonPathFor } from "../../addon/python-environment.js";
import type { EnvChanges, ProcessSpec } from "../../protocol/messages.js";
import { Variable } from "../../protocol/rank.js";
import { dataFileVariables } from "./data-files.js";

function withChanges(env: NodeJS.ProcessEnv, changes: EnvChanges): NodeJS.ProcessEnv {
  const entries = Object.entries({ ...env, ...changes });
  return Object.fromEntries(entries.filter(([, value]) => value !== null)) as NodeJS.ProcessEnv;
}

/** What every rank on this host starts from: the agent's own environment with the user's changes. */
export function hostEnvironment(changes: EnvChanges, workspace: string, socket: string): NodeJS.ProcessEnv {
  return withChanges(process.env, { ...changes, [Variable.workspace]: workspace, [Variable.socket]: socket });
}

export function rankEnvironment(
  host: NodeJS.ProcessEnv,
  spec: ProcessSpec,
  errorFile: string,
): NodeJS.ProcessEnv {
  const env = withChanges({ ...spec.envDefaults, ...host }, spec.env);
  return withChanges(env, {
    PYTHONPATH: pythonPathFor(env),
    ...(env[Variable.fastPython] && fastPythonVariables(env)),
    ...dataFileVariables(env, spec.localRank),
    TORCHELASTIC_ERROR_FILE: errorFile,
    [Variable.resultFile]: spec.resultFile ?? null,
  });
}
