"""Reads a file with Python's safetensors, writes it again, and prints what it held."""

import json
import sys

from safetensors import safe_open
from safetensors.torch import save_file

with safe_open(sys.argv[1], "pt") as file:
    tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    save_file(tensors, sys.argv[2], file.metadata())

held = {
    name: [str(tensor.dtype).removeprefix("torch."), tensor.shape, tensor.real.double().tolist()]
    for name, tensor in tensors.items()
}
json.dump(held, sys.stdout)
