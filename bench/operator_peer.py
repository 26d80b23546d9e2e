"""The Python side of operator.ts: reads `CALLS STATEMENT` lines, and answers in µs a call."""

import sys
import timeit

import torch

torch.set_num_threads(1)
names = {
    "a": torch.ones(4),
    "b": torch.ones(4),
    "m": torch.ones(4, 4),
    "w": torch.ones(4, requires_grad=True),
}

for line in sys.stdin:
    calls, statement = line.split(maxsplit=1)
    seconds = timeit.timeit(statement, globals=names, number=int(calls))
    print(seconds / int(calls) * 1e6, flush=True)
