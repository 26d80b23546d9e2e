"""Reports this rank's place, and the rows that Spark has given it."""

import os
import socket

import pyarrow.dataset
from torch_distributor import get_context, report

context = get_context()
table = pyarrow.dataset.dataset(context.data_files, format="arrow").to_table()
report(
    {
        "rank": context.rank,
        "localRank": context.local_rank,
        "host": socket.gethostname(),
        "gpus": os.environ["CUDA_VISIBLE_DEVICES"],
        "rows": table.to_pylist(),
        "largestBatch": max(len(batch) for batch in table.to_batches()),
        "seesOthersFiles": "TORCH_DISTRIBUTOR_DATA_FILES" in os.environ,
    }
)
