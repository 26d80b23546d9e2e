import { invalidArgument } from "../../../support/validation/arguments.js";
import { type Check, checkWord, integerFrom } from "../../../support/validation/checks.js";
import { ENGINE_CHECKS, type EngineOptions } from "../submitted/options.js";

/**
 * Runs `srun`. Under `sbatch` or `salloc` it uses that allocation. Elsewhere it asks for a new one, which the options
 * here describe.
 */
export interface SlurmOptions extends EngineOptions {
  kind: "slurm";
  partition?: string;
  /** The time limit, in minutes or as Slurm writes it: `"2:00:00"`, or `"1-12"` for a day and a half. */
  time?: string | number;
  /** The account that the job is charged to. */
  account?: string;
  /** The job's quality of service. */
  qos?: string;
  /** The memory of each node, with a unit, such as `"64G"`. `"0"` asks for all that a node has. */
  memory?: string;
  /** The cores for each rank. The default is 1. */
  cpusPerProcess?: number;
  /** Asks for a GPU of this type for each rank, such as `"a100"`. `sinfo --format=%G` lists the types. */
  gpuType?: string;
  /** The job's name in the queue. The default is `"torch-distributor"`. */
  jobName?: string;
}

function matching(pattern: RegExp, expected: string): Check {
  return (name, value) => {
    if (!["string", "number"].includes(typeof value) || !pattern.test(String(value)))
      throw invalidArgument(name, expected, value);
  };
}

export const SLURM_CHECKS: Record<Exclude<keyof SlurmOptions, "kind">, Check> = {
  ...ENGINE_CHECKS,
  partition: checkWord,
  time: matching(
    /^((\d+-)?\d+(:\d+){0,2}|unlimited|infinite)$/i,
    'minutes, or a time such as "2:00:00" or "1-12:00:00"',
  ),
  account: checkWord,
  qos: checkWord,
  // Slurm would take a bare 64 for megabytes.
  memory: matching(/^(\d+[kmgt]b?|0)$/i, 'a whole number with a unit, such as "64G"'),
  cpusPerProcess: integerFrom(1),
  gpuType: matching(/^[\w.+-]+$/, 'the name of a type without a count, such as "a100"'),
  jobName: checkWord,
};
