"""Usage: faults.py STORE_FILE RANK. Rank 0 prints the error of each mistake, and rank 1 is then killed."""

import json
import os
import signal
import sys
from datetime import timedelta

import torch
import torch.distributed as dist

rank = int(sys.argv[2])
dist.init_process_group("shm", f"file://{sys.argv[1]}", timedelta(seconds=60), 2, rank)


def say(name, value):
    if rank == 0:
        print(json.dumps([name, value]), flush=True)


def attempt(name, action):
    try:
        action()
    except RuntimeError as error:
        say(name, str(error))


say("backends", [dist.get_backend(), dist.get_backend(dist.new_group())])
attempt("lengths", lambda: dist.all_reduce(torch.ones(4 + rank)))
attempt("kinds", lambda: dist.broadcast(torch.ones(1), 0) if rank else dist.barrier(async_op=True).wait())
attempt("message", lambda: dist.send(torch.ones(3), 0) if rank else dist.recv(torch.ones(2), 1))
total = torch.ones(1)
dist.all_reduce(total)
say("afterwards", total.item())

# An earlier receive from any rank comes before a later one that names the sender.
first, second = torch.empty(1), torch.empty(1)
receives = [] if rank else [dist.irecv(first), dist.irecv(second, 1)]
dist.barrier()
for work in [dist.isend(torch.tensor([number]), 0) for number in [1.0, 2.0]] if rank else receives:
    work.wait()
say("order", [first.item(), second.item()])

for name, action in {
    "late collective": lambda group: dist.all_reduce(torch.ones(1), group=group),
    "late message": lambda group: dist.recv(torch.ones(1), 1, group),
}.items():
    group = dist.new_group()
    dist.distributed_c10d._set_pg_timeout(timedelta(milliseconds=200), group)
    if rank == 0:
        attempt(name, lambda: action(group))  # noqa: B023

if os.fork() == 0:
    attempt("child", dist.barrier)
    os._exit(0)
os.wait()

dist.barrier()
if rank == 1:
    # A child that outlives its parent, as a DataLoader's worker does. The test ends it by closing its input.
    if os.fork() == 0:
        os.read(0, 1)
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)
attempt("dead", dist.barrier)
