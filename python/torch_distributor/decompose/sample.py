"""A folder in GraphNet's layout."""

import json
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node

from . import DecomposeError
from .devices import device_for
from .meta import TensorMeta, format_metas, read_metas
from .reader import read_program
from .source import blaming, load
from .values import NUMBER_KINDS, data_in


def _check_framework(path: Path) -> None:
    with blaming(path.name):
        framework = json.loads(path.read_bytes()).get("framework", "torch") if path.exists() else "torch"
    if framework != "torch":
        raise DecomposeError(
            f"{path.name} says that it is a {framework} sample. Only torch ones can be split."
        )


class Sample:
    def __init__(self, folder: Path) -> None:
        _check_framework(folder / "graph_net.json")
        namespace = load(folder / "model.py")
        with blaming("model.py"):
            self.program = read_program((folder / "model.py").read_bytes(), namespace)
            self._module = namespace["GraphModule"]()

        files = [folder / "input_meta.py", folder / "weight_meta.py"]
        by_name = {name: meta for file in files if file.exists() for name, meta in read_metas(file).items()}
        self.metas: dict[Node, TensorMeta] = {}
        for argument in self.program.arguments:
            if argument.target not in by_name:
                raise DecomposeError(f"weight_meta.py has no class for the argument {argument.target}.")
            self.metas[argument] = by_name[str(argument.target)]

    def make_inputs(self) -> list[Any]:
        """The same values each time, in new tensors, as a run may write to them."""
        generator = torch.Generator().manual_seed(0)
        inputs = []
        for argument, meta in self.metas.items():
            tensor = meta.make(generator)
            is_number = argument.type in NUMBER_KINDS.values() and tensor.numel() == 1
            inputs.append(tensor.item() if is_number else tensor.to(device_for(meta.device)))
        return inputs

    def run(self, inputs: list[Any]) -> list[Any]:
        """Runs model.py itself, and gives the tensors and numbers that it returned."""
        with blaming("model.py"):
            return data_in(self._module(*inputs))


def write_sample(folder: Path, code: str, metas: list[TensorMeta]) -> None:
    facts = {"framework": "torch", "num_devices_required": 1, "num_nodes_required": 1, "dynamic": False}
    files = {
        "model.py": code,
        "weight_meta.py": format_metas(metas),
        "input_meta.py": "",
        "input_tensor_constraints.py": "",
        "graph_net.json": json.dumps({**facts, "model_name": folder.name}, indent=4) + "\n",
    }
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
