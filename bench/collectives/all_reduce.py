"""torch.distributed's all-reduce on Gloo, by the method of lib/cli/bench/measure.ts.

Usage: all_reduce.py DURATION_MS BYTES...
"""

import math
import statistics
import sys
import time

import torch
import torch.distributed as dist


def measure(size: int, duration_ms: float) -> float:
    rank, ranks, count = dist.get_rank(), dist.get_world_size(), size // 4
    calls = min(50, int(100 / math.log2(ranks + 1)), math.ceil(2**20 / count))
    pattern = (torch.arange(count) % 8 + 1).float()
    expected = (ranks * pattern + ranks * (ranks - 1) / 2) * float(ranks ** (calls - 1))
    data = torch.empty(count)
    times: list[float] = []
    began, elapsed_ms = time.perf_counter(), 0.0
    while elapsed_ms < duration_ms or len(times) <= 3:
        torch.add(pattern, rank, out=data)
        dist.barrier()
        start = time.perf_counter()
        for _ in range(calls):
            dist.all_reduce(data)
        end = time.perf_counter()
        slowest = torch.tensor([(end - start) * 1e6 / calls, (end - began) * 1e3])
        dist.all_reduce(slowest, op=dist.ReduceOp.MAX)
        if not torch.equal(data, expected):
            raise RuntimeError(f"all_reduce of {size} bytes gave a wrong result")
        microseconds, elapsed_ms = slowest.tolist()
        times.append(microseconds)
    return statistics.median_high(times[1:])


dist.init_process_group("gloo")
for size in sys.argv[2:]:
    microseconds = measure(int(size), float(sys.argv[1]))
    if dist.get_rank() == 0:
        print(microseconds)
dist.destroy_process_group()
