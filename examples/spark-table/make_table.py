"""Usage: python make_table.py FOLDER. Writes a Parquet table of random points, labelled 1 in a circle."""

import random
import sys
from pathlib import Path

import pyarrow  # type: ignore[import-not-found]
import pyarrow.parquet  # type: ignore[import-not-found]

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
random.seed(0)

# The files differ in size, as a real table's do. The ranks get equal shares all the same.
for part, num_rows in enumerate([12_000, 7_000, 1_000]):
    points = [[random.gauss(0, 1), random.gauss(0, 1)] for _ in range(num_rows)]
    labels = [int(x * x + y * y < 1.4) for x, y in points]
    table = pyarrow.table({"features": points, "label": labels})
    pyarrow.parquet.write_table(table, folder / f"part-{part}.parquet")
