"""The Python side of loader.ts: runs an epoch for each line, and answers with its seconds and a checksum."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image  # type: ignore[import-not-found]
from torch.utils.data import DataLoader, Dataset

files = sorted(Path(sys.argv[1]).glob("*.png"), key=lambda file: int(file.stem))
count, batch_size, workers = map(int, sys.argv[2:])


class Images(Dataset[torch.Tensor]):
    def __len__(self) -> int:
        return count

    def __getitem__(self, index: int) -> torch.Tensor:
        with Image.open(files[index % len(files)]) as image:
            return torch.from_numpy(np.array(image))


torch.set_num_threads(1)  # idle OpenMP threads would take time from the workers
loader = DataLoader(Images(), batch_size, num_workers=workers, persistent_workers=True)
for _ in sys.stdin:
    start = time.perf_counter()
    total = sum(int(batch[:, -1].sum()) for batch in loader)
    print(time.perf_counter() - start, total, flush=True)
