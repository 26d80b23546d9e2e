"""Where a graph is cut, and which values cross each cut."""

import sys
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
    # In place of positions: each piece's start and end.
    ranges: list[list[int]] | None = None
    clamps_positions: bool = False


@dataclass(frozen=True)
class Segment:
    """The operations from `start` up to `end`. One that is not `wanted` only runs for the check."""

    start: int
    end: int
    wanted: bool
    inputs: list[Node]
    outputs: list[Leaf]


def _by_name(nodes: list[Node]) -> list[Node]:
    return sorted(set(nodes), key=lambda node: node.name)


def _past_the_end(position: int, total: int) -> str:
    return f"The position {position} is past the end: the graph has {total} operations"


def _ranges_given(ranges: list[list[int]], total: int) -> list[tuple[int, int]]:
    resolved: list[tuple[int, int]] = []
    for start, given_end in ranges:
        end = given_end + total if given_end < 0 else given_end
        if end > total:
            raise DecomposeError(f"{_past_the_end(end, total)}.")
        if end <= start:
            raise DecomposeError(f"The range [{start}, {given_end}] holds none of the {total} operations.")
        if resolved and start < resolved[-1][1]:
            raise DecomposeError(
                f"The range [{start}, {given_end}] begins before the last one ends, at {resolved[-1][1]}. "
                "Give the ranges in order, with no overlap."
            )
        resolved.append((start, end))
    return resolved


def _wanted_ranges(request: Request, total: int) -> list[tuple[int, int]]:
    positions = request.positions
    if request.ranges is not None:
        ranges = _ranges_given(request.ranges, total)
        if not request.chain_style:
            return ranges
        # A chain has no gaps.
        positions = [position for pair in ranges for position in pair]
    if positions[-1] > total:
        problem = _past_the_end(positions[-1], total)
        if not request.clamps_positions:
            raise DecomposeError(f"{problem}, so positions go from 0 to {total}.")
        print(f"{problem}. It is taken as {total}.", file=sys.stderr)
    ends = (0, total) if request.group_head_and_tail else ()
    ranges = list(pairwise(sorted({*ends, *(min(position, total) for position in positions)})))
    if not ranges:
        raise DecomposeError(f"No operation lies between the positions, as the graph has only {total}.")
    return ranges


def cut(program: Program, request: Request) -> list[Segment]:
    """Segments that cover the whole graph."""
    total = len(program.operations)
    if total == 0:
        raise DecomposeError("model.py has no operation.")
    wanted = _wanted_ranges(request, total)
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
            if request.use_all_inputs and start == wanted[0][0]:
                inputs = program.arguments + [node for node in inputs if made_at[node] >= 0]
            needed = [node for node in operations if last_use[node] >= end]
            outputs = list(map(Leaf, needed if end == total else _by_name(needed)))
        return Segment(start, end, (start, end) in wanted, inputs, outputs)

    cuts = {0, total, *(position for pair in wanted for position in pair)}
    return [segment(start, end) for start, end in pairwise(sorted(cuts))]
