"""Usage: write.py FOLDER PIECE_ROWS ROWS...

Writes tables of an id and 16 floats, with pyarrow's default compression.
"""

import sys

import numpy as np
import pyarrow as pa  # type: ignore[import-not-found]
import pyarrow.feather  # type: ignore[import-not-found]
import pyarrow.parquet  # type: ignore[import-not-found]

folder, piece_rows = sys.argv[1], int(sys.argv[2])
random = np.random.default_rng(0)
for rows in map(int, sys.argv[3:]):
    features = {f"x{index}": random.integers(1000, size=rows).astype(np.float32) for index in range(16)}
    table = pa.table({"id": np.arange(rows), **features})
    pyarrow.parquet.write_table(table, f"{folder}/{rows}.parquet", row_group_size=piece_rows)
    pyarrow.feather.write_feather(table, f"{folder}/{rows}.feather", chunksize=piece_rows)
