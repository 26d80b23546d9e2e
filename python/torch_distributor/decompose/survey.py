"""One run of the graph, to learn what sort of value each node has."""

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from . import DecomposeError
from .devices import mark_of
from .sample import Sample
from .values import NUMBER_KINDS, Leaf, parts

# A piece that needs one of these has it written into its code.
CONSTANTS = (type(None), str, torch.dtype, torch.device, torch.layout, torch.memory_format)


class Survey(Interpreter):
    def __init__(self, sample: Sample) -> None:
        super().__init__(GraphModule(torch.nn.Module(), sample.program.graph))
        self.marks = {argument: meta.device for argument, meta in sample.metas.items()}
        # Each node's value, with every part but a constant replaced by its type.
        self.outlines: dict[Node, Any] = {}
        # The positions inside a vmap, grad or jvp. That is state of the thread, which no value shows.
        self.inside_transform: set[int] = set()
        self._positions_after = {node: at + 1 for at, node in enumerate(sample.program.operations)}
        self.run(*sample.make_inputs())

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if n.target is operator.setitem:
            # In printed code, this node stands for what was written to.
            value = self.fetch_args_kwargs_from_env(n)[0][0]
        if n not in self.marks:
            self.marks[n] = mark_of(n, self.marks)
        self.outlines[n] = _outline(value, self.marks[n])
        if n in self._positions_after and torch._C._functorch.peek_interpreter_stack() is not None:
            self.inside_transform.add(self._positions_after[n])
        return value

    def leaves(self, whole: Leaf) -> list[Leaf]:
        """The tensors and numbers in a value."""
        outline = self.outline(whole)
        return [Leaf(whole.node, path) for path, part in parts(outline, whole.path) if isinstance(part, type)]

    def outline(self, leaf: Leaf) -> Any:
        outline = self.outlines[leaf.node]
        for index in leaf.path:
            outline = outline[index] if isinstance(outline, tuple | list) else outline
        return outline

    def check_can_cut(self, position: int) -> None:
        if position not in self.inside_transform:
            return
        outside = set(range(len(self._positions_after) + 1)) - self.inside_transform
        before = max(each for each in outside if each < position)
        after = [each for each in sorted(outside) if each > position][:1]
        raise DecomposeError(
            f"The cut at {position} lies inside a vmap, or another transform of torch.func, which must "
            f"begin and end in one piece. Choose another, such as {' or '.join(map(str, [before, *after]))}."
        )

    def check_can_cross(self, node: Node, position: int) -> None:
        for _, part in parts(self.outlines[node]):
            if isinstance(part, type) and part is not torch.Tensor and part not in NUMBER_KINDS:
                raise DecomposeError(
                    f"The cut at {position} would pass on {node.name}, of the type {part.__name__}, "
                    "but a sample takes only tensors and numbers. Choose another position."
                )


def _outline(value: Any, mark: str) -> Any:
    if isinstance(value, list):
        return [_outline(part, mark) for part in value]
    if isinstance(value, tuple):
        return tuple(_outline(part, mark) for part in value)
    if isinstance(value, torch.device):
        return torch.device(mark)
    if isinstance(value, CONSTANTS):
        return value
    return torch.Tensor if isinstance(value, torch.Tensor) else type(value)
