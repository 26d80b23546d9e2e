"""A sample's arguments are single tensors and numbers, so a tuple crosses a cut in parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

Path = tuple[int, ...]

# How an argument is annotated for each type of number.
NUMBER_KINDS: dict[type, type] = {int: torch.SymInt, float: torch.SymFloat, bool: torch.SymBool}


def unwrapping(name: str) -> str:
    """A statement, but no operation, that makes a number of an argument which GraphNet passed as a tensor."""
    return f"{name} = {name}.item() if torch.is_tensor({name}) else {name}"


@dataclass(frozen=True)
class Leaf:
    """A node's value, or the part of it that these indexes lead to."""

    node: Node
    path: Path = ()


def is_data(value: object) -> bool:
    return isinstance(value, torch.Tensor) or type(value) in NUMBER_KINDS


def parts(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, tuple | list):
        for index, part in enumerate(value):
            yield from parts(part, (*path, index))
    else:
        yield path, value


def data_in(value: Any) -> list[Any]:
    return [part for _, part in parts(value) if is_data(part)]
