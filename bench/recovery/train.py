"""An elastic job for ../recovery.ts. Rank 0 prints the time of its first step."""

import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
is_first = True
while True:
    model(torch.ones(8, 64)).sum().backward()
    if is_first and dist.get_rank() == 0:
        print(f"step on {dist.get_world_size()} ranks at {time.time() * 1000:.0f}.", flush=True)
    is_first = False
    time.sleep(0.05)
