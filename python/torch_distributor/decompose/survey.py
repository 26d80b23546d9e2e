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
        self.run(*sample.make_inputs())

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if n.target is operator.setitem:
            # In printed code, this node stands for what was written to.
            value = self.fetch_args_kwargs_from_env(n)[0][0]
        if n not in self.marks:
            self.marks[n] = mark_of(n, self.marks)
        self.outlines[n] = _outline(value, self.marks[n])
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
