"""Each way in which scripts use a store. Usage: stores.py FORM FREE_PORT"""

import os
import socket
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
host, port, free_port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), int(sys.argv[2])
timeout = timedelta(seconds=60)


def check_group(**options):
    dist.init_process_group("gloo", timeout=timeout, **options)
    total = torch.ones(1)
    dist.all_reduce(total)
    assert total.item() == size
    dist.destroy_process_group()


def exchange(store):
    store.set(f"from {rank}", str(rank))
    assert store.multi_get([f"from {peer}" for peer in range(size)]) == [b"0", b"1", b"2"]


def rank_0_leaves_first():
    dist.init_process_group("gloo", timeout=timeout)
    pids = [None] * size
    dist.all_gather_object(pids, os.getpid())
    while rank > 0 and Path(f"/proc/{pids[0]}").exists():
        time.sleep(0.05)
    pair = dist.new_group([1, 2])
    if rank > 0:
        dist.barrier(pair)
    dist.destroy_process_group()


def on_the_master_port():
    exchange(dist.TCPStore(host, port, timeout=timeout))
    check_group()
    exchange(dist.PrefixStore("again", dist.TCPStore(socket.gethostname(), port, size, rank == 0, timeout)))
    check_group()
    check_group(init_method=f"tcp://localhost:{port}", rank=rank, world_size=size)


def on_a_port_of_its_own():
    check_group(init_method=f"tcp://127.0.0.1:{free_port}", rank=rank, world_size=size)


def with_the_variable_changed():
    os.environ["MASTER_PORT"] = str(free_port)
    check_group()


def transcript(store):
    store.append("list", "a")
    store.append("list", "b")
    store.multi_set(["x", "y"], ["1", "2"])
    store.queue_push("queue", "first")
    store.queue_push("queue", "second")
    answers = [store.multi_get(["list", "x"]), store.add("y", 5), store.queue_len("queue")]
    answers += [store.check(["queue"]), store.queue_pop("queue"), store.queue_pop("queue", block=False)]
    answers += [store.compare_set("new", "old", "z"), store.delete_key("x"), store.delete_key("x")]
    for fails in (lambda: store.queue_pop("queue", False), lambda: store.wait(["x"], timedelta(seconds=0.1))):
        try:
            fails()
        except RuntimeError as error:
            answers.append(type(error))
    return [*answers, sorted(store.list_keys())]


def every_request():
    ours = dist.TCPStore(host, port, timeout=timeout)
    ours.barrier("all", size)
    if rank == 0:
        theirs = dist.TCPStore("127.0.0.1", free_port, is_master=True)
        seen = [transcript(dist.PrefixStore("own", store)) for store in (ours, theirs)]
        assert seen[0] == seen[1], seen


globals()[sys.argv[1]]()
