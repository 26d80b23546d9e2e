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
from training_models import make_task


def peak_kib() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main(name: str, address: str, mode: str = "eager") -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    module, optimizer, inputs, labels = make_task(name)
    model = nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True)
    if mode == "compiled":
        model.compile()

    with socket.socket(socket.AF_UNIX) as driver:
        driver.connect(address)
        for line in driver.makefile():
            dist.barrier()
            start = time.perf_counter()
            for _ in range(int(line)):
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model(inputs), labels)
                loss.backward()
                optimizer.step()
            step_ms = (time.perf_counter() - start) * 1000 / int(line)
            answer = {"stepMs": step_ms, "peakKiB": peak_kib(), "loss": loss.item()}
            driver.sendall(f"{json.dumps(answer)}\n".encode())
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
