"""The executors that a job needs where Spark starts them on demand: on YARN and on Kubernetes."""

from __future__ import annotations

import math
from collections.abc import Mapping

# The ranks and their agent run beside the JVM, where Spark allows as little as 384 MiB.
AGENT_MEMORY_MIB = 512
RANK_MEMORY_MIB = 1024
MEMORY_SETTINGS = (
    "spark.executor.memoryOverhead",
    "spark.executor.memoryOverheadFactor",
    "spark.executor.minMemoryOverhead",
    "spark.executor.pyspark.memory",
    "spark.kubernetes.memoryOverheadFactor",
    "spark.yarn.executor.memoryOverhead",
)


def executor_defaults(settings: Mapping[str, str], ranks_by_task: list[int]) -> dict[str, str]:
    """What to add to `settings`. Spark's own defaults are two executors of one core, whatever the job."""
    if not settings.get("spark.master", "").startswith(("yarn", "k8s://")):
        return {}
    task_cores = int(settings["spark.task.cpus"])
    cores = int(settings.get("spark.executor.cores", task_cores))
    if cores < task_cores:
        raise ValueError(
            f"A task needs {task_cores} cores (spark.task.cpus), but spark.executor.cores is {cores}. "
            "Raise that in the cluster's conf, or lower processesPerNode."
        )
    tasks = min(cores // task_cores, len(ranks_by_task))
    if task_gpus := float(settings.get("spark.task.resource.gpu.amount", 0)):
        gpus = float(settings.get("spark.executor.resource.gpu.amount", task_gpus))
        tasks = max(1, min(tasks, int(gpus / task_gpus)))

    defaults = {
        "spark.executor.cores": str(cores),
        "spark.executor.instances": str(math.ceil(len(ranks_by_task) / tasks)),
    }
    if not any(name in settings for name in MEMORY_SETTINGS):
        overhead = tasks * (AGENT_MEMORY_MIB + ranks_by_task[0] * RANK_MEMORY_MIB)
        # Spark's own tenth of the executor's memory is more on a large executor, and must not be lost.
        defaults["spark.executor.memoryOverhead"] = f"{max(overhead, heap_mib(settings) // 10)}m"
    return {name: value for name, value in defaults.items() if name not in settings}


def heap_mib(settings: Mapping[str, str]) -> int:
    size = settings.get("spark.executor.memory", "1g").strip().lower().removesuffix("b")
    return int(int(size.rstrip("kmgt")) * {"k": 2**-10, "g": 2**10, "t": 2**20}.get(size[-1], 1))
