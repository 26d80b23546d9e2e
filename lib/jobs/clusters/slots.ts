/** Places ranks where the engine has said how many fit on each host: a Slurm allocation's tasks, or a hostfile's slots. */
import type { StatedSize } from "./cluster.js";
import { ranksPerNode } from "./linked.js";

export const sumOf = (counts: readonly number[]): number => counts.reduce((sum, count) => sum + count, 0);

/** Fills each host before the next, as mpirun does. Ranks for which there is no slot are left out. */
export function fill(numProcesses: number, slots: readonly number[]): number[] {
  let left = numProcesses;
  return slots.flatMap((count) => {
    const ranks = Math.min(count, left);
    left -= ranks;
    return ranks > 0 ? ranks : [];
  });
}

/** Uses as many hosts as it can, evenly, as srun does. */
export function spread(numProcesses: number, slots: readonly number[]): number[] {
  if (numProcesses === sumOf(slots)) return [...slots];
  const length = Math.min(numProcesses, slots.length);
  return Array.from({ length }, (_, node) => Math.ceil((numProcesses - node) / length));
}

/**
 * The number of ranks on each host, in order. What the user has stated counts first, and `slots` give the rest.
 * `owner` names where the slots are from, for an error.
 */
export function ranksOnSlots(
  { numProcesses, numNodes, processesPerNode }: StatedSize,
  slots: readonly number[],
  divide: typeof fill,
  owner: string,
): number[] {
  if (processesPerNode === undefined && numProcesses !== undefined) {
    const nodes = divide(numProcesses, slots);
    if (sumOf(nodes) === numProcesses) return nodes;
    throw new RangeError(
      `The job has ${numProcesses} processes, but ${owner} has ${sumOf(slots)} slots. Add slots, or set processesPerNode.`,
    );
  }
  const needed =
    numProcesses === undefined ? (numNodes ?? slots.length) : Math.ceil(numProcesses / processesPerNode!);
  if (needed > slots.length) {
    throw new RangeError(
      `The job needs ${needed} nodes, but ${owner} has ${slots.length}. Add nodes, or put more processes on each.`,
    );
  }
  if (processesPerNode === undefined) return slots.slice(0, needed);
  return ranksPerNode({ numProcesses: numProcesses ?? needed * processesPerNode, processesPerNode });
}
