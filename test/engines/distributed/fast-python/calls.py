"""An ordinary torch.distributed script, which writes what each of its calls gave. Usage: calls.py FOLDER"""

import json
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader

dist.init_process_group("gloo", timeout=timedelta(seconds=120))
rank, size = dist.get_rank(), dist.get_world_size()
after, before = (rank + 1) % size, (rank - 1) % size
results, used_gloo = {}, []


def plain(value):
    if isinstance(value, torch.Tensor):
        value = value.detach().to_dense()
        numbers = (torch.view_as_real(value) if value.is_complex() else value).double().flatten()
        if len(numbers) < 1000:
            return numbers.tolist()
        return [len(numbers), (numbers * (torch.arange(len(numbers)) % 1009)).sum().item()]
    return [plain(each) for each in value] if isinstance(value, (list, tuple)) else value


def case(function):
    calls = dist.group.WORLD._get_sequence_number_for_group()
    results[function.__name__] = plain(function())
    if dist.group.WORLD._get_sequence_number_for_group() != calls:
        used_gloo.append(function.__name__)


def data(*shape, dtype=torch.float32):
    """Small whole numbers, so that no order of summing changes a bit."""
    return ((torch.arange(torch.Size(shape).numel()) * (rank + 2)) % 5 + rank).reshape(shape).to(dtype)


def reduced(tensor, op=dist.ReduceOp.SUM, group=None):
    dist.all_reduce(tensor, op, group)
    return tensor


@case
def all_reduce():
    ops = [dist.ReduceOp.SUM, dist.ReduceOp.PRODUCT, dist.ReduceOp.MIN, dist.ReduceOp.MAX]
    integers = [torch.int8, torch.uint8, torch.int32, torch.int64]
    floats = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
    bitwise = [dist.ReduceOp.BAND, dist.ReduceOp.BOR, dist.ReduceOp.BXOR]
    return [
        [reduced(data(7, dtype=dtype), op) for dtype in integers + floats for op in ops],
        [reduced(data(7, dtype=dtype), op) for dtype in integers for op in bitwise],
        [reduced(data(*shape)) for shape in [(), (0,), (300_001,)]],
        reduced(data(5) * size, dist.ReduceOp.AVG),
        reduced(data(5, dtype=torch.complex64)),
        reduced(data(5, dtype=torch.bool), dist.ReduceOp.MIN),
        reduced(data(3, 4).t()),
        reduced(data(3).requires_grad_()),
    ]


@case
def rooted():
    sent, summed, share = data(70_000), data(5), torch.empty(2, 3)
    gathered = [torch.empty(2, 3) for _ in range(size)] if rank == 2 else None
    dist.broadcast(sent, 1)
    dist.reduce(summed, 1)
    dist.gather(data(2, 3), gathered, 2)
    dist.scatter(share, [data(2, 3) + 10 * to for to in range(size)] if rank == 1 else None, 1)
    return [sent, summed if rank == 1 else None, gathered, share]


@case
def gathers_and_scatters():
    parts, whole, in_place = (
        [torch.empty(2, 3) for _ in range(size)],
        torch.empty(2 * size, 3),
        data(size * 4),
    )
    from_list, from_tensor = torch.empty(4), torch.empty(4)
    dist.all_gather(parts, data(2, 3))
    dist.all_gather_into_tensor(whole, data(2, 3))
    dist.all_gather_into_tensor(in_place, in_place[4 * rank : 4 * rank + 4])
    dist.reduce_scatter(from_list, [data(4) + to for to in range(size)])
    dist.reduce_scatter_tensor(from_tensor, data(4 * size))
    return [parts, whole, in_place, from_list, from_tensor]


@case
def all_to_all():
    even, uneven = torch.empty(2 * size), torch.empty(size * (rank + 1), 2)
    splits = [to + 1 for to in range(size)]
    parts = [torch.empty(3) for _ in range(size)]
    dist.all_to_all_single(even, data(2 * size))
    dist.all_to_all_single(uneven, data(sum(splits), 2), [rank + 1] * size, splits)
    dist.all_to_all(parts, [data(3) + to for to in range(size)])
    return [even, uneven, parts]


@case
def objects():
    everyone, sent, share, received = [None] * size, [{"from": rank}, "x" * 99], [None], [None]
    dist.all_gather_object(everyone, "ab" * rank)
    dist.broadcast_object_list(sent, 2)
    dist.scatter_object_list(share, [f"for {to}" * to for to in range(size)], 0)
    if rank == 0:
        dist.send_object_list([{"a": 1}], 1)
    elif rank == 1:
        dist.recv_object_list(received, 0)
    return [everyone, sent, share, received]


@case
def asynchronous():
    tensors = [data(length) for length in [3, 200_000, 50]]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    between = reduced(data(2))
    for work in reversed(works):
        work.wait()
    doubled = dist.all_reduce(data(3), async_op=True).get_future().then(lambda done: done.value()[0] * 2)
    doubled = doubled.wait()
    unwaited = data(100_000)
    work = dist.all_reduce(unwaited, async_op=True)
    dist.barrier()
    return [tensors, between, doubled, unwaited, works[0].is_completed(), work.wait()]


@case
def inference_mode():
    with torch.inference_mode():
        parts = [torch.empty(3) for _ in range(size)]
        dist.all_gather(parts, data(3), async_op=True).get_future().wait()
        return parts


@case
def functional_collectives():
    world = dist.group.WORLD
    return [
        functional.all_reduce(data(4), "sum", world) + 0,
        functional.all_gather_tensor(data(4), 0, world) + 0,
        functional.reduce_scatter_tensor(data(2 * size), "sum", 0, world) + 0,
        [each + 0 for each in functional.all_reduce_coalesced([data(2), data(3)], "max", world)],
    ]


@case
def point_to_point():
    ring, first, second = torch.empty(400_000), torch.empty(2), torch.empty(3)
    transfers = [dist.P2POp(dist.isend, data(400_000), after), dist.P2POp(dist.irecv, ring, before)]
    for work in dist.batch_isend_irecv(transfers):
        work.wait()
    sends = [dist.isend(data(2), after, tag=1), dist.isend(data(3), after, tag=2)]
    dist.recv(second, before, tag=2)
    dist.recv(first, before, tag=1)
    for work in sends:
        work.wait()
    return [ring, first, second]


@case
def from_any_rank():
    if rank != 0:
        return dist.send(data(90_000), 0, tag=7)
    buffers = [torch.empty(90_000) for _ in range(size - 1)]
    return sorted([dist.recv(buffer, tag=7), plain(buffer)] for buffer in buffers)


@case
def subgroups():
    pair, alone = dist.new_group([0, 2]), dist.new_group([1])
    tensor = reduced(data(3), group=alone if rank == 1 else pair)
    if rank != 1:
        dist.broadcast(tensor.add_(rank), 2, pair)
        dist.destroy_process_group(pair)
    return [tensor, reduced(data(3), group=dist.new_group(backend="cpu:gloo"))]


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 2)).double()


def train(model, steps=3):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(steps):
        optimizer.zero_grad()
        model(data(4, 6, dtype=torch.float64) + step).square().sum().backward()
        optimizer.step()
    return list(model.parameters())


@case
def ddp():
    wrap = nn.parallel.DistributedDataParallel
    buckets, unused = wrap(network(), bucket_cap_mb=0.001), wrap(network(), find_unused_parameters=True)
    hooked, compressed, uneven = wrap(network()), wrap(network()), wrap(network())
    hooked.register_comm_hook(None, default_hooks.allreduce_hook)
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
    compressed.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    trained = [train(model) for model in [buckets, unused, hooked, compressed]]
    with uneven.join():
        trained.append(train(uneven, 1 + rank))
    return trained


@case
def fsdp2():
    model, mesh = network(), init_device_mesh("cpu", (size,))
    for module in [model[0], model[2], model]:
        fully_shard(module, mesh=mesh)
    return [parameter.full_tensor() for parameter in train(model)]


@case
def forked_workers():
    return [reduced(batch + rank) for batch in DataLoader(range(8), batch_size=4, num_workers=2)]


@case
def product():
    torch.manual_seed(0)
    return (torch.randn(96, 700) @ torch.randn(700, 16))[0]


@case
def sparse():
    return reduced(data(6).to_sparse())


@case
def monitored_barrier():
    dist.monitored_barrier()


@case
def options():
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=99))
    return dist.group.WORLD._get_backend(torch.device("cpu")).options._timeout.seconds


# The same store serves twice, as torchrun's does.
store = dist.PrefixStore("again", dist.distributed_c10d._get_default_store())
dist.destroy_process_group()
dist.init_process_group(store=store, rank=rank, world_size=size)


@case
def made_again():
    return [dist.get_backend(), reduced(data(3))]


Path(sys.argv[1], f"{rank}.json").write_text(json.dumps({"results": results, "usedGloo": used_gloo}))
