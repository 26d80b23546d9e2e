"""Writes a model as the two .pt2 files that `torch.export.load()` opens in Node."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["save"]


def save(
    model: torch.nn.Module,
    path: str | os.PathLike[str],
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
) -> tuple[Path, Path]:
    """Exports `model` in training mode to `path`, and in evaluation mode to NAME-eval.pt2 beside it.

    `args` and `kwargs` are an example of the inputs. Each of their sizes is free unless the model fixes it,
    or `dynamic_shapes` is given as `torch.export.export` takes it. The model is left as it was. Returns both
    paths.
    """
    training = Path(path)
    if training.suffix != ".pt2":
        raise ValueError(f"Expected path to end in .pt2, but received {str(path)!r}.")
    if not isinstance(args, tuple):
        raise TypeError(f"Expected args to be a tuple, such as (x,), but received a {type(args).__name__}.")
    evaluation = training.with_name(f"{training.stem}-eval.pt2")
    kwargs = dict(kwargs or {})
    # An export takes one tensor that is given twice, as in labels=input_ids, for one input.
    args, kwargs = tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs))
    if dynamic_shapes is None:
        dynamic_shapes = _free_sizes(tree_leaves((args, kwargs)))

    modes = [(module, module.training) for module in model.modules()]
    try:
        with torch.enable_grad():
            programs = [
                torch.export.export(model.train(mode), args, kwargs, dynamic_shapes=dynamic_shapes)
                for mode in (True, False)
            ]
    finally:
        for module, mode in modes:
            module.training = mode
    for program, file in zip(programs, (training, evaluation), strict=True):
        torch.export.save(program, file)
    return training, evaluation


def _free_sizes(inputs: list[Any]) -> torch.export.ShapesCollection:
    shapes = torch.export.ShapesCollection()
    for tensor in inputs:
        if not isinstance(tensor, torch.Tensor):
            continue
        if tensor.shape[:1] == (1,):
            warnings.warn(
                "An example with a batch of 1 fixes the batch size at 1. Use 2 or more.", stacklevel=3
            )
        shapes[tensor] = dict.fromkeys(range(tensor.dim()), torch.export.Dim.AUTO)
    return shapes
