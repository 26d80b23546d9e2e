import { type Check, checkWord } from "../../../support/validation/checks.js";
import { ENGINE_CHECKS, type EngineOptions } from "../submitted/options.js";

/** Runs `srun`, which uses the allocation that we are in, or else asks for one. */
export interface SlurmOptions extends EngineOptions {
  kind: "slurm";
  partition?: string;
}

export const SLURM_CHECKS: Record<Exclude<keyof SlurmOptions, "kind">, Check> = {
  ...ENGINE_CHECKS,
  partition: checkWord,
};
