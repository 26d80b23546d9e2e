"""Where a graph is cut, and which values cross each cut."""

from dataclasses import dataclass
from itertools import pairwise

from torch.fx import Node

from . import DecomposeError
from .reader import Program
from .values import Leaf


@dataclass(frozen=True)
class Request:
    name: str
    # In rising order.
    positions: list[int]
    group_head_and_tail: bool
    chain_style: bool
    use_all_inputs: bool


@dataclass(frozen=True)
class Segment:
    """The operations from `start` up to `end`. Without grouping, the head and the tail are not `wanted`."""

    start: int
    end: int
    wanted: bool
    inputs: list[Node]
    outputs: list[Leaf]


def _by_name(nodes: list[Node]) -> list[Node]:
    return sorted(set(nodes), key=lambda node: node.name)


def cut(program: Program, request: Request) -> list[Segment]:
    """Segments that cover the whole graph."""
    total = len(program.operations)
    if total == 0:
        raise DecomposeError("model.py has no operation.")
    if request.positions[-1] > total:
        raise DecomposeError(
            f"The position {request.positions[-1]} is past the end: the graph has {total} operations, "
            f"so positions go from 0 to {total}."
        )
    first, last = (0, total) if request.group_head_and_tail else (request.positions[0], request.positions[-1])
    made_at = dict.fromkeys(program.arguments, -1) | {node: at for at, node in enumerate(program.operations)}
    last_use = {node: max((made_at.get(user, total) for user in node.users), default=-1) for node in made_at}

    def alive_at(position: int) -> list[Node]:
        return _by_name([node for node in made_at if made_at[node] < position <= last_use[node]])

    def segment(start: int, end: int) -> Segment:
        operations = program.operations[start:end]
        if request.chain_style:
            inputs = alive_at(start)
            outputs = program.results if end == total else list(map(Leaf, alive_at(end)))
        else:
            inputs = _by_name(
                [used for node in operations for used in node.all_input_nodes if made_at[used] < start]
            )
            if request.use_all_inputs and start == first:
                inputs = program.arguments + [node for node in inputs if made_at[node] >= 0]
            needed = [node for node in operations if last_use[node] >= end]
            outputs = list(map(Leaf, needed if end == total else _by_name(needed)))
        return Segment(start, end, first <= start < last, inputs, outputs)

    return [segment(start, end) for start, end in pairwise(sorted({0, *request.positions, total}))]
