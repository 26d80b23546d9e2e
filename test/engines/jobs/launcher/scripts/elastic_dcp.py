"""Trains with a sharded checkpoint at each step, and checks that its weight shows every step once."""

import os
import shutil
import sys
import tempfile
import time

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch_distributor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

dist.init_process_group("gloo")
world = dist.get_world_size()
state = {
    "weight": distribute_tensor(torch.zeros(12), init_device_mesh("cpu", (world,)), [Shard(0)]),
    "step": 0,
}
if latest := torch_distributor.get_checkpoint():
    dcp.load(state, checkpoint_id=latest)
first = state["step"]
while True:
    state["step"] += 1
    state["weight"] += state["step"]
    assert (state["weight"].full_tensor() == state["step"] * (state["step"] + 1) / 2).all()
    folder = tempfile.mkdtemp(dir=".")
    dcp.save(state, checkpoint_id=folder)
    torch_distributor.report({}, checkpoint=folder, sharded=True)
    shutil.rmtree(folder)
    if state["step"] == first + 2:
        restarts = torch_distributor.get_context().restart_count
        print(f"{world} ranks, {'resumed' if first else 'new'}, restart {restarts}")
    stops = torch.tensor(int(os.path.exists(sys.argv[1])))
    dist.all_reduce(stops)
    if stops:
        break
    time.sleep(0.1)
dist.destroy_process_group()
# The mesh keeps Gloo's threads alive, and PyTorch aborts if one frees a tensor while Python shuts down.
time.sleep(0.5)
