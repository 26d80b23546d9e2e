"""Holds batches that its workers shared through /dev/shm. Usage: shared_loader.py finish|wait"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader

torch.multiprocessing.set_sharing_strategy("file_system")
batches = iter(DataLoader(torch.zeros(1000, 8), num_workers=1))
held = [next(batches) for _ in range(3)]


def save(*_):
    time.sleep(1)
    Path("saved").write_text(str(len([next(batches) for _ in range(20)])))
    sys.exit(0)


signal.signal(signal.SIGTERM, save)
maps = Path("/proc/self/maps").read_text().split()
Path("files").write_text("\n".join(word for word in maps if word.startswith("/dev/shm/torch_")))
print(f"ready {os.getpid()}", flush=True)
if sys.argv[1] == "wait":
    time.sleep(1000)
