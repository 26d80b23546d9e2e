"""The Python side of weights.ts: for each line, one load in a process of its own. safetensors always maps."""

import json
import os
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn


def peak() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def measure(path: str, layers: int, width: int, way: str) -> dict[str, float]:
    model = nn.Sequential(*(nn.Linear(width, width) for _ in range(layers)))
    model(torch.ones(width))

    before, start = peak(), time.perf_counter()
    state = torch.load(path, mmap="mmap" in way) if path.endswith(".pt") else load_file(path)
    model.load_state_dict(state, assign="assign" in way)
    model(torch.ones(width))
    return {"seconds": time.perf_counter() - start, "bytes": peak() - before}


torch.set_num_threads(1)
torch.set_grad_enabled(False)
for line in sys.stdin:
    if os.fork() == 0:
        print(json.dumps(measure(**json.loads(line))), flush=True)
        os._exit(0)
    if os.wait()[1] != 0:
        sys.exit(1)
