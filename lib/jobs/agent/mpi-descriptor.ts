import type { IOType } from "node:child_process";
import { Variable } from "../../protocol/rank.js";

type Stdio = (IOType | number)[];

/**
 * MPICH and Slurm talk to an MPI process over the descriptor that PMI_FD names. Node lets no child inherit it, so
 * where a child is to take our place as that process, this hands it down.
 */
export function withMpiDescriptor(
  stdio: Stdio,
  env: NodeJS.ProcessEnv,
): { stdio: Stdio; env: NodeJS.ProcessEnv } {
  const { PMI_FD, [Variable.mpiProcess]: isMpiProcess } = process.env;
  if (!PMI_FD || !isMpiProcess) return { stdio, env };
  return { stdio: [...stdio, Number(PMI_FD)], env: { ...env, PMI_FD: String(stdio.length) } };
}
