"""What spark-submit runs: one barrier stage, each task of which runs an agent.

Usage: _spark_stage.py JOB AGENT_COMMAND..., where JOB is the JSON that the spark cluster writes.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from pyspark import BarrierTaskContext, SparkConf, SparkContext, cloudpickle  # type: ignore[import-not-found]

INVITATION = "TORCH_DISTRIBUTOR_INVITATION"
ASSIGNMENT = "TORCH_DISTRIBUTOR_SPARK_ASSIGNMENT"
DATA_FILES = "TORCH_DISTRIBUTOR_DATA_FILES"
FIRST_EXECUTOR_SECONDS = 120
NEXT_EXECUTOR_SECONDS = 5


def notify(message: str) -> None:
    print(f"torch-distributor notice: {message}", flush=True)


def refuse(message: str) -> NoReturn:
    print(f"torch-distributor: {message}", flush=True)
    sys.exit(1)


def check_encryption(conf: Any, job: dict[str, Any]) -> None:
    if conf.get("spark.ssl.enabled", "false").strip().lower() != "true":
        return
    problem = "spark.ssl.enabled is set, but the ranks exchange tensors without encryption."
    if not job["ignoreSsl"]:
        refuse(f"{problem} To accept that, set the cluster's ignoreSsl to true.")
    notify(problem)


def ranks_per_task(conf: Any, job: dict[str, Any]) -> int:
    """By default, one for each GPU that a task holds."""
    gpus = float(conf.get("spark.task.resource.gpu.amount", "0"))
    if job.get("useGpu") and gpus == 0:
        refuse("useGpu is true, but spark.task.resource.gpu.amount is unset. Set it in the cluster's conf.")
    if 0 < gpus < 1 and job.get("useGpu") is not False and job["numProcesses"] > 1:
        notify(
            f"spark.task.resource.gpu.amount is {gpus}, so two ranks may get the same GPU, "
            "which NCCL refuses. Set it to a whole number in the cluster's conf."
        )
    if "processesPerNode" in job:
        return int(job["processesPerNode"])
    return 1 if job.get("useGpu") is False else max(1, int(gpus))


def count_slots(context: Any) -> int:
    scala = context._jsc.sc()
    return int(scala.maxNumConcurrentTasks(scala.resourceProfileManager().defaultResourceProfile()))


def wait_for_slots(context: Any, wanted: int, timeout_ms: float | None) -> int:
    """Gives the number of slots. Spark would try for ten minutes before it said that they are too few."""
    start = last_arrival = time.monotonic()
    slots = 0
    told = False
    while True:
        now = time.monotonic()
        found = count_slots(context)
        if found >= wanted:
            return found
        if found > slots:
            slots, last_arrival = found, now
        # Where the first executors were slow to come, so may the next be.
        patience = max(NEXT_EXECUTOR_SECONDS, last_arrival - start) if slots else FIRST_EXECUTOR_SECONDS
        if now > (last_arrival + patience if timeout_ms is None else start + timeout_ms / 1000):
            return found
        if not told and now - start > NEXT_EXECUTOR_SECONDS:
            notify(f"Waiting for Spark's executors, which have {found} of the {wanted} slots needed.")
            told = True
        time.sleep(0.1)


def task_gpus(task: Any) -> str:
    """Spark's addresses are indexes into CUDA_VISIBLE_DEVICES, where that is set."""
    addresses = task.resources()["gpu"].addresses if "gpu" in task.resources() else []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not visible:
        return ",".join(addresses)
    return ",".join(visible.split(",")[int(each)] if each.isdigit() else each for each in addresses)


def run_agent(
    command: list[str], invitation: str, shares: list[int], data_files: list[list[str]] | None = None
) -> None:
    task = BarrierTaskContext.get()
    index = task.partitionId()
    env = {
        **os.environ,
        INVITATION: invitation,
        ASSIGNMENT: json.dumps({"index": index, "numAgents": len(shares), "numProcesses": shares[index]}),
        "CUDA_VISIBLE_DEVICES": task_gpus(task),
    }
    if data_files:
        env[DATA_FILES] = json.dumps(data_files)
    # Spark gives a task as many threads as it has cores, and the task's ranks share those.
    if env.get("OMP_NUM_THREADS") == str(task.cpus()):
        env["OMP_NUM_THREADS"] = str(max(1, task.cpus() // shares[index]))
    agent = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if agent.returncode != 0:
        output = agent.stderr.decode(errors="replace")[-2000:]
        raise RuntimeError(f"The agent ended with code {agent.returncode}.\n{output}")


def cause_of(error: Exception) -> str:
    """The line that says what went wrong, out of the Java and Python stacks that Spark wraps around it."""
    text = str(error).strip()
    causes = re.findall(r"^(?:Caused by: |: |(?=[\w.]+Error: ))(\S.*)", text, re.MULTILINE)
    cause: str = causes[-1] if causes else text.partition("\n")[0]
    return cause


def run_with_data(context: Any, source: dict[str, Any], shares: list[int], run: Callable[..., None]) -> None:
    try:
        from pyspark.sql import SparkSession  # type: ignore[import-not-found]

        from torch_distributor import _spark_data

        # The executors' Python does not have this package.
        cloudpickle.register_pickle_by_value(_spark_data)
        _spark_data.run_with_shares(SparkSession(context), source, shares, run)
    except Exception as error:
        cause = cause_of(error)
        if re.search(r"No module named|must be installed", cause):
            cause += " (Install pyarrow and pandas in Spark's Python, on the driver and the executors.)"
        # The driver shows this line if the ranks have not started. Later it needs Spark's own words.
        print(f"torch-distributor: Spark cannot deliver the dataFrame. {cause}", flush=True)
        raise


def main() -> None:
    from torch_distributor._spark_executors import executor_defaults

    job, command = json.loads(sys.argv[1]), sys.argv[2:]
    invitation = os.environ.pop(INVITATION)
    # Only with the JVM there does a conf hold what spark-submit and spark-defaults.conf have set.
    SparkContext._ensure_initialized()
    conf = SparkConf()
    check_encryption(conf, job)
    total, per_task = job["numProcesses"], ranks_per_task(conf, job)
    shares = [min(per_task, total - first) for first in range(0, total, per_task)]
    conf.setIfMissing("spark.task.cpus", str(shares[0]))
    # Spark refuses a barrier stage with dynamic allocation.
    conf.set("spark.dynamicAllocation.enabled", "false")
    try:
        conf.setAll(executor_defaults(dict(conf.getAll()), shares).items())
        context = SparkContext(conf=conf)
    except Exception as error:
        refuse(f"Spark cannot start the application. {cause_of(error)}")

    with context:
        context.setLogLevel("WARN")
        slots = wait_for_slots(context, len(shares), job.get("slotTimeoutMs"))
        if slots < len(shares):
            refuse(
                f"Spark has room for {slots * per_task} processes ({slots} task slots of {per_task} each), "
                f"but numProcesses is {total}. Start fewer, or add executors; "
                "slotTimeoutMs waits for late ones."
            )
        run = partial(run_agent, command, invitation, shares)
        if "dataFrame" in job:
            notify("Spark is dividing the dataFrame among the ranks.")
            run_with_data(context, job["dataFrame"], shares, run)
        else:
            tasks = context.parallelize(range(len(shares)), len(shares)).barrier()
            tasks.mapPartitions(lambda _: [run()]).collect()


if __name__ == "__main__":
    # Python has put this file's folder on the path, and the package is found from the folder above.
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    main()
