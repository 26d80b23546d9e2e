"""One rank of the Python side of training.ts: the same models and steps, under DDP on Gloo."""

import json
import re
import socket
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn


def make_model(name: str) -> tuple[nn.Module, list[int]]:
    if name == "MLP":
        mlp = nn.Sequential(
            nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
        )
        return mlp, [64, 784]
    cnn = nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10)),
    )
    return cnn, [32, 1, 28, 28]


def peak_kib() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main(name: str, address: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    module, shape = make_model(name)
    model = nn.parallel.DistributedDataParallel(module)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    images, labels = torch.randn(shape), torch.randint(10, shape[:1])

    with socket.socket(socket.AF_UNIX) as driver:
        driver.connect(address)
        for line in driver.makefile():
            dist.barrier()
            start = time.perf_counter()
            for _ in range(int(line)):
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model(images), labels)
                loss.backward()
                optimizer.step()
            step_ms = (time.perf_counter() - start) * 1000 / int(line)
            answer = {"stepMs": step_ms, "peakKiB": peak_kib(), "loss": loss.item()}
            driver.sendall(f"{json.dumps(answer)}\n".encode())
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
