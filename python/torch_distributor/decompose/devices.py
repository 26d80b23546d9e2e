"""A sample that is marked for CUDA runs on the CPU where there is no GPU, and its pieces keep the mark."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.overrides import TorchFunctionMode


def _is_cuda(value: object) -> bool:
    return isinstance(value, str | torch.device) and re.fullmatch(r"cuda(:\d+)?", str(value)) is not None


def device_for(mark: str) -> str:
    return "cuda" if _is_cuda(mark) and torch.cuda.is_available() else "cpu"


class RedirectCuda(TorchFunctionMode):
    """Sends what the code asks of any GPU to the device that we have."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is torch.Tensor.cuda:
            return args[0].to(device_for("cuda"))
        return func(
            *map(_redirect, args), **{name: _redirect(value) for name, value in (kwargs or {}).items()}
        )


def _redirect(value: object) -> object:
    return device_for("cuda") if _is_cuda(value) else value


def mark_of(node: Node, marks: dict[Node, str]) -> str:
    """Where an operation's result would be on the machine that the sample came from."""
    if node.target in ("cpu", "cuda"):
        return str(node.target)
    for argument in (*node.args, *node.kwargs.values()):
        if isinstance(argument, torch.device) or argument == "cpu" or _is_cuda(argument):
            return str(argument)
    return next((marks[source] for source in node.all_input_nodes if _is_cuda(marks[source])), "cpu")
