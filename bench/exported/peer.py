"""The Python side of ../exported.ts. Usage: peer.py MODEL FOLDER."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import (  # type: ignore[import-not-found]
    LlamaConfig,
    LlamaForCausalLM,
    ResNetConfig,
    ResNetForImageClassification,
)

name, folder = sys.argv[1], Path(sys.argv[2])
torch.set_num_threads(1)


def kib(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def build() -> tuple[Any, dict[str, torch.Tensor]]:
    torch.manual_seed(0)
    if name == "resnet":
        config = ResNetConfig(
            layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=10
        )
        batch = {"pixel_values": torch.randn(16, 3, 64, 64), "labels": torch.randint(10, (16,))}
        return ResNetForImageClassification(config), batch
    width, layers, vocabulary, shape = (256, 4, 8192, (4, 128)) if name == "llama" else (64, 2, 256, (2, 16))
    config = LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        use_cache=False,
    )
    ids = torch.randint(vocabulary, shape)
    return LlamaForCausalLM(config), {"input_ids": ids, "labels": ids.clone()}


# A child exports, so that this process's peak is that of training alone.
sys.stdin.readline()
if os.fork() == 0:
    model, batch = build()
    free = {key: {0: torch.export.Dim.AUTO} for key in batch}
    torch.export.save(torch.export.export(model, (), batch, dynamic_shapes=free), folder / "model.pt2")
    save_file(batch, folder / "batch.safetensors")
    os._exit(0)
os.wait()
start_kib = kib("VmRSS")
model, batch = build()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, foreach=True)
print("exported", flush=True)

for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        optimizer.zero_grad()
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
    step_ms = (time.perf_counter() - start) * 1000 / int(line)
    turn = {"stepMs": step_ms, "loss": loss.item(), "startKiB": start_kib, "peakKiB": kib("VmHWM")}
    print(json.dumps(turn), flush=True)
