"""An ordinary torchrun script: fits y = 3x under DistributedDataParallel."""

import os
import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
for _ in range(int(sys.argv[1])):
    x = torch.randn(16, 1)
    optimizer.zero_grad()
    # Each rank's data has another slope, so only averaged gradients lead to 3.
    slope = 3 + dist.get_rank() - (dist.get_world_size() - 1) / 2
    x = x / x.square().mean().sqrt()
    torch.nn.functional.mse_loss(model(x), slope * x).backward()
    optimizer.step()
print(f"slope {model.module.weight.item():.3f}", flush=True)
dist.destroy_process_group()
# On a busy machine, PyTorch can abort while the interpreter shuts down around Gloo's threads.
os._exit(0)
