"""Which rank this is, from the variables that launchers set. The twin of lib/rank/launchers.ts."""

from __future__ import annotations

import os
import re

# One launcher often runs inside another, as mpirun does in Slurm, so inner ones come first.
LAUNCHERS = {
    "torchrun": {
        "rank": "RANK",
        "worldSize": "WORLD_SIZE",
        "localRank": "LOCAL_RANK",
        "localWorldSize": "LOCAL_WORLD_SIZE",
        "nodeRank": "GROUP_RANK",
    },
    "Open MPI": {
        "rank": "OMPI_COMM_WORLD_RANK",
        "worldSize": "OMPI_COMM_WORLD_SIZE",
        "localRank": "OMPI_COMM_WORLD_LOCAL_RANK",
        "localWorldSize": "OMPI_COMM_WORLD_LOCAL_SIZE",
    },
    "MPICH": {
        "rank": "PMI_RANK",
        "worldSize": "PMI_SIZE",
        "localRank": "MPI_LOCALRANKID",
        "localWorldSize": "MPI_LOCALNRANKS",
    },
    # An sbatch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process.
    # Only srun sets the step's size.
    "Slurm": {
        "rank": "SLURM_PROCID",
        "worldSize": "SLURM_STEP_NUM_TASKS",
        "localRank": "SLURM_LOCALID",
        "nodeRank": "SLURM_NODEID",
        "tasksPerNode": "SLURM_STEP_TASKS_PER_NODE",
    },
}


def _text(launcher: str, field: str) -> str:
    name = LAUNCHERS[launcher].get(field)
    return os.environ.get(name, "").strip() if name else ""


def _tasks_on_node(counts: str, node: int) -> int | None:
    """Slurm writes the counts 2, 2, 2, 1 as "2(x3),1"."""
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", counts):
        node -= int(nodes or 1)
        if node < 0:
            return int(tasks)
    return None


def _find_launcher() -> str:
    found = next((name for name in LAUNCHERS if _text(name, "rank") and _text(name, "worldSize")), "torchrun")
    # `srun --mpi=pmi2` sets MPICH's rank and size, and the rest only under Slurm's names.
    agrees = all(_text("MPICH", field) == _text("Slurm", field) for field in ("rank", "worldSize"))
    return "Slurm" if found == "MPICH" and not _text("MPICH", "localRank") and agrees else found


def stated_place() -> dict[str, int]:
    """What the innermost launcher says of this process. With none, it is a world of one."""
    launcher = _find_launcher()

    def read(field: str, default: int) -> int:
        text = _text(launcher, field)
        try:
            return int(text or default)
        except ValueError:
            name = LAUNCHERS[launcher][field]
            raise ValueError(f'The variable {name} must be a whole number, but is "{text}".') from None

    rank, local_rank = read("rank", 0), read("localRank", 0)
    tasks = _tasks_on_node(_text(launcher, "tasksPerNode"), read("nodeRank", 0))
    local_world_size = read("localWorldSize", tasks or 1)
    # mpirun does not number its hosts. This is right when it fills equal hosts in turn, its default.
    is_numbered = "nodeRank" in LAUNCHERS[launcher]
    node_rank = read("nodeRank", 0) if is_numbered else -((local_rank - rank) // local_world_size)
    return {
        "rank": rank,
        "localRank": local_rank,
        "worldSize": read("worldSize", 1),
        "localWorldSize": local_world_size,
        "nodeRank": node_rank,
    }
