/** "Which rank am I?", from the variables that launchers set. python/torch_distributor/_launchers.py is its twin. */
import { type Context, Variable } from "../protocol/rank.js";

/** The variables of each launcher. One often runs inside another, as mpirun does in Slurm, so inner ones come first. */
export const LAUNCHERS: Readonly<Record<string, Variables>> = {
  torchrun: {
    rank: "RANK",
    worldSize: "WORLD_SIZE",
    localRank: "LOCAL_RANK",
    localWorldSize: "LOCAL_WORLD_SIZE",
    nodeRank: "GROUP_RANK",
  },
  "Open MPI": {
    rank: "OMPI_COMM_WORLD_RANK",
    worldSize: "OMPI_COMM_WORLD_SIZE",
    localRank: "OMPI_COMM_WORLD_LOCAL_RANK",
    localWorldSize: "OMPI_COMM_WORLD_LOCAL_SIZE",
  },
  MPICH: {
    rank: "PMI_RANK",
    worldSize: "PMI_SIZE",
    localRank: "MPI_LOCALRANKID",
    localWorldSize: "MPI_LOCALNRANKS",
  },
  // An sbatch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process. Only srun sets the step's size.
  Slurm: {
    rank: "SLURM_PROCID",
    worldSize: "SLURM_STEP_NUM_TASKS",
    localRank: "SLURM_LOCALID",
    nodeRank: "SLURM_NODEID",
    tasksPerNode: "SLURM_STEP_TASKS_PER_NODE",
  },
};

interface Variables {
  rank: string;
  worldSize: string;
  localRank: string;
  localWorldSize?: string;
  nodeRank?: string;
  tasksPerNode?: string;
}

/** What a launcher says of this process. What it does not say is undefined. */
export type StatedPlace = { launcher: string } & Partial<Context>;

const textOf = (name: string | undefined) => (name && process.env[name]?.trim()) || undefined;

export function integerVariable(name: string | undefined): number | undefined {
  const text = textOf(name);
  if (text === undefined) return undefined;
  if (Number.isSafeInteger(Number(text))) return Number(text);
  throw new TypeError(`The variable ${name} must be a whole number, but is "${text}".`);
}

/** Slurm writes the counts 2, 2, 2, 1 as "2(x3),1". */
export function tasksOnNode(counts: string, node: number): number | undefined {
  for (const [, tasks, nodes = "1"] of counts.matchAll(/(\d+)(?:\(x(\d+)\))?/g))
    if ((node -= Number(nodes)) < 0) return Number(tasks);
  return undefined;
}

function read(launcher: string): StatedPlace {
  const variables = LAUNCHERS[launcher]!;
  const nodeRank = integerVariable(variables.nodeRank);
  return {
    launcher,
    rank: integerVariable(variables.rank),
    worldSize: integerVariable(variables.worldSize),
    localRank: integerVariable(variables.localRank),
    localWorldSize:
      integerVariable(variables.localWorldSize) ??
      tasksOnNode(textOf(variables.tasksPerNode) ?? "", nodeRank ?? 0),
    nodeRank,
  };
}

/** The innermost launcher, other than ours, that has set both a rank and a size. */
export function findLauncher(): string | undefined {
  const found = Object.keys(LAUNCHERS).find(
    (launcher) => textOf(LAUNCHERS[launcher]!.rank) && textOf(LAUNCHERS[launcher]!.worldSize),
  );
  // `srun --mpi=pmi2` sets MPICH's rank and size, and the rest only under Slurm's names.
  const agrees = (field: keyof Variables) =>
    textOf(LAUNCHERS.MPICH![field]) === textOf(LAUNCHERS.Slurm![field]);
  const isSrun =
    found === "MPICH" && !textOf(LAUNCHERS.MPICH!.localRank) && agrees("rank") && agrees("worldSize");
  return isSrun ? "Slurm" : found;
}

/** What our own agent says, if one started this process. */
export function placeInJob(): Context | undefined {
  const text = process.env[Variable.context];
  return text ? (JSON.parse(text) as Context) : undefined;
}

/**
 * This process's place among those that it trains with.
 *
 * torchrun's variables come before our agent's word, since a framework wrapper may set them for a part of the job.
 * An engine's come after it: under our agent they describe the agent, from which the rank inherited them.
 */
export function statedPlace(): StatedPlace {
  const launcher = findLauncher();
  const job = launcher === "torchrun" ? undefined : placeInJob();
  return job ? { launcher: "torch-distributor", ...job } : read(launcher ?? "torchrun");
}
