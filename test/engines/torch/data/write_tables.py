"""Writes one table in each of the ways that pyarrow and pandas can, into the folder that is given."""

import datetime
import decimal
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq

ROWS = 30_000  # enough for several LZ4 blocks in a buffer, and several pages in a row group
PIECE = 12_000
folder = Path(sys.argv[1])
rows = range(ROWS)
start = datetime.datetime(2020, 1, 1)
table = pa.table(
    {
        "id": pa.array(rows, pa.int64()),
        "small": pa.array([i % 200 - 100 for i in rows], pa.int8()),
        "large": pa.array([2**32 - 1 - i for i in rows], pa.uint32()),
        "flag": [i % 3 == 0 for i in rows],
        "score": pa.array([None if i % 5 == 0 else i / 4 for i in rows], pa.float32()),
        "count": pa.array([None if i % 7 == 0 else i for i in rows], pa.int32()),
        "price": pa.array([decimal.Decimal(i - 50) / 100 for i in rows], pa.decimal128(9, 2)),
        "text": [None if i % 4 == 0 else f"é{i}" for i in rows],
        "kind": pa.array([["a", "b", "c"][i % 3] for i in rows]).dictionary_encode(),
        "when": [start + datetime.timedelta(seconds=i) for i in rows],
        "vector": pa.array([[i, -i] for i in rows], pa.list_(pa.float32(), 2)),
        "grid": pa.array([[[i, 1], [2, 3]] for i in rows], pa.list_(pa.list_(pa.int16()))),
        "tokens": pa.array([[i] * (i % 3) for i in rows], pa.large_list(pa.int64())),
        "words": [["x", str(i)] for i in rows],
        "image": [{"bytes": bytes([255, i % 256]), "path": f"{i}.png"} for i in rows],
    }
)

for codec in ["snappy", "gzip", "brotli", "zstd", "lz4", "none"]:
    pq.write_table(table, folder / f"{codec}.parquet", compression=codec, row_group_size=PIECE)
pq.write_table(
    table, folder / "pages.parquet", data_page_version="2.0", data_page_size=4096, write_page_index=True
)
for codec in ["lz4", "zstd", "uncompressed"]:
    pyarrow.feather.write_feather(table, folder / f"{codec}.feather", compression=codec, chunksize=PIECE)
with pa.ipc.new_stream(str(folder / "stream.arrow"), table.schema) as writer:
    writer.write_table(table, PIECE)

frame = table.select(["id", "score", "text", "kind", "vector"]).to_pandas()
(folder / "pandas").mkdir()
frame[:100].to_parquet(folder / "pandas/0.parquet")
frame[:0].to_parquet(folder / "pandas/1.parquet")
frame[100:200].reset_index(drop=True).to_feather(folder / "pandas/2.feather")
(folder / "pandas/_SUCCESS").touch()
pq.write_table(pa.table({"id": [0.5]}), folder / "other.parquet")
