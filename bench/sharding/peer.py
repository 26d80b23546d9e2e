"""One rank of the Python side of ../sharding.ts: the same model and steps, under FSDP2 on Gloo."""

import json
import socket
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

BLOCKS, WIDTH, VOCABULARY = 12, 768, 8192


def kib(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def sharded(module: nn.Module) -> nn.Module:
    fully_shard(module)
    return module


def block() -> nn.Module:
    return nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, 0, batch_first=True, norm_first=True)


torch.set_num_threads(1)
dist.init_process_group("gloo")
torch.optim.SGD(
    [torch.zeros(1)]
)  # The first optimizer imports the compiler, which is no part of the model's memory.
idle_kib = kib("VmRSS")

torch.manual_seed(0)
layers = [
    nn.Embedding(VOCABULARY, WIDTH),
    *(sharded(block()) for _ in range(BLOCKS)),
    nn.Linear(WIDTH, VOCABULARY),
]
model = sharded(nn.Sequential(*layers))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
torch.manual_seed(dist.get_rank())
tokens, labels = torch.randint(VOCABULARY, (2, 128)), torch.randint(VOCABULARY, (256,))

with socket.socket(socket.AF_UNIX) as driver:
    driver.connect(sys.argv[1])
    for line in driver.makefile():
        dist.barrier()
        start = time.perf_counter()
        for _ in range(int(line)):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels)
            torch.autograd.backward(loss)
            optimizer.step()
        step_ms = (time.perf_counter() - start) * 1000 / int(line)
        answer = {"stepMs": step_ms, "peakKiB": kib("VmHWM") - idle_kib, "loss": loss.item()}
        driver.sendall(f"{json.dumps(answer)}\n".encode())
dist.destroy_process_group()
