"""Python's side of a mixed group. mixed-rank.js makes the same calls, and both save what they got."""

import json
import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
results = {}


def values(count, dtype=torch.float32):
    return (torch.arange(count) % 5 + rank + 1).to(dtype)


def keep(name, tensor):
    results[name] = [tensor[:12].double().tolist(), tensor.double().sum().item()]


for dtype in ["float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64"]:
    for op in ["sum", "product", "min", "max"] + (["avg"] if "float" in dtype else ["band", "bor", "bxor"]):
        data = values(3, getattr(torch, dtype))
        dist.all_reduce(data, getattr(dist.ReduceOp, op.upper()))
        keep(f"allReduce {op} {dtype}", data)

for count in [1, 7, 300_001]:
    data = values(count)
    dist.all_reduce(data)
    keep(f"allReduce {count}", data)
    for root in [0, 1]:
        data = values(count)
        dist.broadcast(data, root)
        keep(f"broadcast {count} {root}", data)
        data = values(count)
        dist.reduce(data, root)
        if rank == root:
            keep(f"reduce {count} {root}", data)
        whole = torch.zeros(count * size)
        dist.gather(values(count), list(whole.chunk(size)) if rank == root else None, root)
        keep(f"gather {count} {root}", whole)
        dist.scatter(data, list(values(count * size).chunk(size)) if rank == root else None, root)
        keep(f"scatter {count} {root}", data)
    whole = torch.zeros(count * size)
    dist.all_gather(list(whole.chunk(size)), values(count))
    keep(f"allGather {count}", whole)
    dist.reduce_scatter_tensor(data, values(count * size))
    keep(f"reduceScatter {count}", data)
    dist.all_to_all_single(whole, values(count * size))
    keep(f"allToAll {count}", whole)

uneven = torch.zeros(rank * size)
dist.all_to_all_single(uneven, values(sum(range(size))), [rank] * size, list(range(size)))
keep("allToAll uneven", uneven)

received = torch.zeros(4)
sending = dist.isend(values(4), (rank + 1) % size, tag=9)
dist.recv(received, (rank - 1) % size, tag=9)
sending.wait()
keep("ring", received)
dist.barrier()
dist.monitored_barrier()

for members in [[0, 1], [1, 2]]:
    subgroup = dist.new_group(members)
    if rank in members:
        data = values(2)
        dist.broadcast(data, members[1], subgroup)
        dist.all_reduce(data, group=subgroup)
        keep(f"subgroup {members[0]}", data)

file_store = dist.PrefixStore("shared", dist.FileStore(sys.argv[1] + "/store", -1))
file_store.set(f"from {rank}", f"hello {rank}")
results["fileStore"] = file_store.get(f"from {(rank + 1) % size}").decode()
if rank == 1:
    tcp_store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    file_store.set("port", str(tcp_store.port))
else:
    tcp_store = dist.TCPStore("127.0.0.1", int(file_store.get("port")))
tcp_store.add("total", rank + 1)
dist.barrier()
results["tcpStore"] = tcp_store.get("total").decode()
dist.barrier()

with open(f"{sys.argv[1]}/{rank}.json", "w") as file:
    json.dump(results, file)
dist.destroy_process_group()
