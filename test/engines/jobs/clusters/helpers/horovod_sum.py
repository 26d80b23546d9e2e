"""Adds up the ranks' numbers, from 1. With FAIL_ONCE, rank 1 fails in the first attempt."""

import os

import horovod.torch as hvd
import torch
from torch_distributor import get_context

hvd.init()
context = get_context()
assert (context.rank, context.local_rank) == (hvd.rank(), hvd.local_rank())
if os.environ.get("FAIL_ONCE") and context.restart_count == 0 and hvd.rank() == 1:
    os._exit(3)
total = hvd.allreduce(torch.tensor(hvd.rank() + 1), op=hvd.Sum)
print(f"sum {total.item()} on a node of {hvd.local_size()}")
