"""Divides a DataFrame among a job's ranks, and writes each rank's share as an Arrow file on its host.

Spark's executors send the rows to each other. The driver learns only how many each partition has.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

# Spark needs pandas for mapInArrow(), but would say so only after it had run the query.
import pandas  # type: ignore  # noqa: F401
import pyarrow  # type: ignore[import-not-found]
import pyarrow.compute  # type: ignore[import-not-found]
from pyspark import BarrierTaskContext, StorageLevel  # type: ignore[import-not-found]
from pyspark.ml.functions import vector_to_array  # type: ignore[import-not-found]
from pyspark.ml.linalg import VectorUDT  # type: ignore[import-not-found]
from pyspark.sql import functions  # type: ignore[import-not-found]

# monotonically_increasing_id() has a row's number within its partition in this many low bits.
ROW_BITS = 33


def read(spark: Any, source: dict[str, Any]) -> Any:
    if "sql" in source:
        return spark.sql(source["sql"])
    return spark.read.load(source["path"], source.get("format", "parquet"), **source.get("options", {}))


def with_plain_columns(frame: Any) -> Any:
    """Names the columns c0, c1…, which need no quoting, and turns MLlib's vectors into arrays."""
    repeated = [name for name, count in Counter(frame.columns).items() if count > 1]
    if repeated:
        raise ValueError(f'It has several columns named "{repeated[0]}". Rename one with AS.')
    frame = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
    return frame.select(
        [
            vector_to_array(field.name).alias(field.name)
            if isinstance(field.dataType, VectorUDT)
            else field.name
            for field in frame.schema
        ]
    )


def item_of(numbers: list[int], index: Any) -> Any:
    """The column of `numbers[index]`. As JSON, even a long list reaches the JVM in one call."""
    return functions.from_json(functions.lit(json.dumps(numbers)), "array<long>")[index]


def with_row_numbers(frame: Any, num_ranks: int) -> Any:
    """Adds the column `row`, which counts from 0 without gaps."""
    # Stored, the query runs once, and its partitions cannot change between being counted and being numbered.
    frame = frame.persist(StorageLevel.DISK_ONLY)
    partition = functions.spark_partition_id()
    sizes = Counter(dict(frame.select(partition.alias("partition")).groupBy("partition").count().collect()))
    if (total := sum(sizes.values())) < num_ranks:
        raise ValueError(f"Each of the {num_ranks} ranks needs a row, and it has {total}.")
    starts = list(accumulate((sizes[each] for each in range(max(sizes))), initial=0))
    within_partition = functions.monotonically_increasing_id() % 2**ROW_BITS
    return frame.withColumn("row", item_of(starts, partition) + within_partition)


def partition_keys(spark: Any, count: int) -> list[int]:
    """For each of `count` partitions, a number whose hash makes repartition() send a row there."""
    keys: dict[int, int] = {}
    tried = 16 * count
    while len(keys) < count:
        keys = dict(spark.range(0, tried, 1, 1).selectExpr(f"pmod(hash(id), {count})", "id").collect())
        tried *= 2
    return [keys[partition] for partition in range(count)]


def deal(spark: Any, frame: Any, ranks_by_task: list[int]) -> Any:
    """Gives the rows to the ranks in turn. The result has a partition for each task, and `rank` last."""
    num_ranks = sum(ranks_by_task)
    keys = partition_keys(spark, len(ranks_by_task))
    key_by_rank = [key for key, count in zip(keys, ranks_by_task, strict=True) for _ in range(count)]
    rank = (functions.col("row") % num_ranks).cast("int")
    return (
        with_row_numbers(frame, num_ranks)
        .repartition(len(keys), item_of(key_by_rank, rank))
        # Rows arrive in any order, and a run should be repeatable.
        .sortWithinPartitions("row")
        .select(*frame.columns, rank.alias("rank"))
    )


def write_shares(batches: Iterator[Any], names: list[str], paths: dict[int, str]) -> None:
    """Appends each row to the file of its rank, with one batch in memory at a time."""
    with contextlib.ExitStack() as open_files:
        writers: dict[int, Any] = {}
        for batch in batches:
            *columns, ranks = batch.columns
            rows = pyarrow.RecordBatch.from_arrays(columns, names)
            for rank in ranks.unique().to_pylist():
                if rank not in writers:
                    writers[rank] = open_files.enter_context(pyarrow.ipc.new_file(paths[rank], rows.schema))
                writers[rank].write_batch(rows.filter(pyarrow.compute.equal(ranks, rank)))


def run_with_shares(
    spark: Any, source: dict[str, Any], ranks_by_task: list[int], run: Callable[[list[list[str]]], None]
) -> None:
    """Runs a barrier stage. Each task calls `run` with each of its ranks' files, and then removes them."""
    frame = read(spark, source)
    names = frame.columns

    def run_task(batches: Iterator[Any]) -> Iterator[None]:
        task = BarrierTaskContext.get()
        index = task.partitionId()
        first = sum(ranks_by_task[:index])
        # Spark's own scratch space is made for data of this size, and Spark empties it even if we are killed.
        scratch = os.environ["SPARK_LOCAL_DIRS"].split(",")
        with tempfile.TemporaryDirectory(prefix="shares-", dir=scratch[index % len(scratch)]) as folder:
            ranks = range(first, first + ranks_by_task[index])
            paths = {rank: os.path.abspath(f"{folder}/rank-{rank}.arrow") for rank in ranks}
            try:
                write_shares(batches, names, paths)
            except OSError as error:
                raise OSError(f"{socket.gethostname()} cannot store its rows in {folder}: {error}") from None
            # The driver gives up on an agent that comes long after the first, so all start together.
            task.barrier()
            run([[path] for path in paths.values()])
        return iter(())

    dealt = deal(spark, with_plain_columns(frame), ranks_by_task)
    dealt.mapInArrow(run_task, "unused int", barrier=True).collect()
