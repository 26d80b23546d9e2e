"""Prints a segment as the model.py of a sample."""

import ast
import builtins
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node

from .survey import Survey
from .values import NUMBER_KINDS, Leaf, unwrapping

INDENT = " " * 4
IMPORTS = {
    "torch": "import torch",
    "device": "from torch import device",
    "inf": "from math import inf",
    "nan": "from math import nan",
}


@dataclass(frozen=True)
class Code:
    text: str
    # By name and in order, with the value of the whole graph that each stands for.
    arguments: dict[str, Leaf]


def _imports(body: str, known: dict[str, Any]) -> list[str]:
    used = {"torch", *(node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name))}
    lines = [line for name, line in IMPORTS.items() if name in used]
    for name, value in known.items():
        if name in used and name not in IMPORTS and value is not getattr(builtins, name, None):
            lines.append(f"from {value.__module__} import {value.__name__} as {name}")
    return lines


def print_piece(
    operations: list[Node],
    inputs: list[Node],
    outputs: list[Leaf],
    survey: Survey,
    unwraps_numbers: bool = False,
) -> Code:
    graph = Graph()
    arguments: dict[str, Leaf] = {}
    signature = ["self"]

    def take(leaf: Leaf) -> Any:
        """An argument for each tensor or number, put together as the value was."""
        outline = survey.outline(leaf)
        if isinstance(outline, tuple | list):
            return type(outline)(take(Leaf(leaf.node, (*leaf.path, index))) for index in range(len(outline)))
        if not isinstance(outline, type):
            return outline
        name = "_part_".join([leaf.node.name, *map(str, leaf.path)])
        node = graph.create_node("placeholder", name, name=name)
        node.target = node.name
        is_weight = leaf.node.type is torch.nn.Parameter
        kind = "nn.parameter.Parameter" if is_weight else NUMBER_KINDS.get(outline, torch.Tensor).__name__
        arguments[node.name] = leaf
        signature.append(f"{node.name}: torch.{kind}")
        return node

    copies = {node: take(Leaf(node)) for node in inputs}
    for node in operations:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    taken = {leaf: name for name, leaf in arguments.items()}
    graph.output(tuple(copies[leaf.node] for leaf in outputs))

    def spell(leaf: Leaf) -> str:
        return taken.get(leaf) or f"{copies[leaf.node]}{''.join(f'[{index}]' for index in leaf.path)}"

    # The first and last lines are our own: a line for each argument, and the parts of a tuple one by one.
    printed = graph.python_code("self")
    numbers = [name for name, leaf in arguments.items() if survey.outline(leaf) in NUMBER_KINDS]
    body = list(map(unwrapping, numbers)) if unwraps_numbers else []
    body += [line.strip() for line in printed.src.strip().split("\n")[1:-1]]
    body.append(f"return ({' '.join(f'{spell(leaf)},' for leaf in outputs)})")
    lines = [
        *_imports("\n".join(body), printed.globals),
        "\n\nclass GraphModule(torch.nn.Module):",
        f"{INDENT}def forward(",
        *(f"{INDENT * 2}{argument}," for argument in signature),
        f"{INDENT}):",
        *(f"{INDENT * 2}{line}" for line in body),
    ]
    return Code("\n".join(lines) + "\n", arguments)
