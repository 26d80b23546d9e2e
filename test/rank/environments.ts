const slurm = {
  SLURM_PROCID: "4",
  SLURM_NTASKS: "5",
  SLURM_STEP_NUM_TASKS: "5",
  SLURM_LOCALID: "0",
  SLURM_NODEID: "2",
  SLURM_STEP_TASKS_PER_NODE: "2(x2),1",
};
const openMpi = {
  OMPI_COMM_WORLD_RANK: "3",
  OMPI_COMM_WORLD_SIZE: "4",
  OMPI_COMM_WORLD_LOCAL_RANK: "1",
  OMPI_COMM_WORLD_LOCAL_SIZE: "2",
};
const mpich = { PMI_RANK: "3", PMI_SIZE: "6", MPI_LOCALRANKID: "0", MPI_LOCALNRANKS: "3" };
const torchrun = { RANK: "7", WORLD_SIZE: "8", LOCAL_RANK: "3", LOCAL_WORLD_SIZE: "4", GROUP_RANK: "1" };
const job = { rank: 9, worldSize: 10, localRank: 1, localWorldSize: 2, nodeRank: 4 };
const agent = { TORCH_DISTRIBUTOR_CONTEXT: JSON.stringify({ ...job, restartCount: 0, device: "cpu" }) };

/** Stand-ins for what launchers set, each with the rank, size, local rank, local size and node that follow. */
export const ENVIRONMENTS: [string, Record<string, string>, number[]][] = [
  ["no launcher", {}, [0, 1, 0, 1, 0]],
  ["torchrun", torchrun, [7, 8, 3, 4, 1]],
  ["srun", slurm, [4, 5, 0, 1, 2]],
  ["srun, on a fuller node", { ...slurm, SLURM_PROCID: "2", SLURM_NODEID: "1" }, [2, 5, 0, 2, 1]],
  ["srun --mpi=pmi2", { ...slurm, PMI_RANK: "4", PMI_SIZE: "5", SLURM_NODEID: "1" }, [4, 5, 0, 2, 1]],
  ["srun, with only WORLD_SIZE exported", { ...slurm, WORLD_SIZE: "5" }, [4, 5, 0, 1, 2]],
  ["an sbatch script", { SLURM_PROCID: "0", SLURM_NTASKS: "5", SLURM_LOCALID: "0" }, [0, 1, 0, 1, 0]],
  ["Open MPI", openMpi, [3, 4, 1, 2, 1]],
  ["MPICH", mpich, [3, 6, 0, 3, 1]],
  ["Open MPI inside Slurm", { ...slurm, ...openMpi }, [3, 4, 1, 2, 1]],
  ["MPICH inside Slurm", { ...slurm, ...mpich }, [3, 6, 0, 3, 1]],
  ["torchrun inside Slurm", { ...slurm, ...torchrun }, [7, 8, 3, 4, 1]],
  ["our agent inside Slurm", { ...slurm, ...agent }, [9, 10, 1, 2, 4]],
  ["our agent inside Open MPI", { ...openMpi, ...agent }, [9, 10, 1, 2, 4]],
  ["variables that are empty", { ...slurm, RANK: "", WORLD_SIZE: "" }, [4, 5, 0, 1, 2]],
];
