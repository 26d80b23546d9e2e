"""On hosts of 2 ranks each, rank 0 prints which groups run on shared memory, and whether "shm" is refused."""

import json

import torch
import torch.distributed as dist

dist.init_process_group("gloo")


def describe(group):
    total, calls = torch.ones(1), group._get_sequence_number_for_group()
    dist.all_reduce(total, group=group)
    return ["shm" if group._get_sequence_number_for_group() == calls else "gloo", total.item()]


seen = {"world": describe(dist.group.WORLD)}
seen["host"] = describe(dist.new_subgroups(2)[0])
seen["across"] = describe(dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])[0])
try:
    dist.new_group(backend="shm")
except RuntimeError as error:
    seen["named"] = str(error)
seen["afterwards"] = describe(dist.new_group())
if dist.get_rank() == 0:
    print(json.dumps(seen))
dist.barrier()
dist.destroy_process_group()
