"""weight_meta.py: a class for each argument, from which a tensor like the real one can be made."""

import json
import math
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import torch

from . import DecomposeError
from .source import MODULE_NAME, load

LITERAL_BELOW = 64
SPREAD = 0.2
BOUND = 100


@dataclass(frozen=True)
class TensorMeta:
    name: str
    shape: list[int]
    dtype: str = "torch.float32"
    device: str = "cpu"
    mean: float | None = None
    std: float | None = None
    data: list[Any] | None = None
    min_val: float | None = None
    max_val: float | None = None

    def make(self, generator: torch.Generator) -> torch.Tensor:
        """By GraphNet's rules, on the CPU."""
        try:
            return self._make(getattr(torch, self.dtype.removeprefix("torch.")), generator)
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise DecomposeError(f"weight_meta.py: no tensor can be made for {self.name}: {error}") from error

    def _make(self, dtype: torch.dtype, generator: torch.Generator) -> torch.Tensor:
        if self.data is not None:
            return torch.tensor(self.data, dtype=dtype).reshape(self.shape)
        if not dtype.is_floating_point and self.min_val is not None and self.max_val is not None:
            end = min(int(self.max_val) + 1, torch.iinfo(torch.int64).max)
            return torch.randint(min(int(self.min_val), end - 1), end, self.shape, generator=generator).to(
                dtype
            )
        noise = torch.randn(self.shape, generator=generator)
        if dtype is torch.bool:
            return noise > 0
        values = noise.mul_(SPREAD * (0.1 if self.std is None else self.std)).add_(self.mean or 0)
        # A variance below zero would turn all that follows a batch norm into NaN.
        if "running_var" in self.name:
            values.abs_()
        if self.min_val is not None or self.max_val is not None:
            values.clamp_(self.min_val, self.max_val)
        return values.clamp_(-BOUND, BOUND).to(dtype)


def describe(name: str, value: torch.Tensor | float, device: str) -> TensorMeta:
    tensor = value.cpu() if isinstance(value, torch.Tensor) else _scalar(value)
    facts: dict[str, Any] = {}
    if tensor.numel() < LITERAL_BELOW:
        facts["data"] = tensor.flatten().tolist()
    if tensor.is_floating_point() or tensor.is_complex():
        numbers = tensor.real.double()
        finite = numbers[numbers.isfinite()]
        if finite.numel() > 0:
            facts |= {
                "mean": _short(finite.mean()),
                "std": _short(finite.std()) if finite.numel() > 1 else 0.0,
            }
            # These keep the input of a root or a logarithm in its domain.
            facts |= {"min_val": _short(finite.min()), "max_val": _short(finite.max())}
    elif "data" not in facts and tensor.dtype is not torch.bool:
        facts |= {"min_val": int(tensor.long().min()), "max_val": int(tensor.long().max())}
    return TensorMeta(name, list(tensor.shape), str(tensor.dtype), device, **facts)


def _scalar(value: float) -> torch.Tensor:
    return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


def _short(number: torch.Tensor) -> float:
    return float(f"{number.item():.6g}")


def read_metas(path: Path) -> dict[str, TensorMeta]:
    known = [field.name for field in fields(TensorMeta)]
    metas = {}
    for entry in load(path).values():
        if not isinstance(entry, type) or entry.__module__ != MODULE_NAME:
            continue
        facts = {name: getattr(entry, name) for name in known if hasattr(entry, name)}
        if not isinstance(facts.get("name"), str) or "shape" not in facts:
            raise DecomposeError(f"{path.name}: the class {entry.__name__} needs a name and a shape.")
        metas[facts["name"]] = TensorMeta(**facts)
    return metas


def _literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _class_for(meta: TensorMeta) -> str:
    facts = {key: fact for key, fact in asdict(meta).items() if fact is not None or not key.endswith("_val")}
    # GraphNet clamps to the bounds, which PyTorch refuses for complex numbers.
    if "complex" in meta.dtype:
        facts = {key: fact for key, fact in facts.items() if not key.endswith("_val")}
    lines = "".join(f"    {key} = {_literal(fact)}\n" for key, fact in facts.items())
    return f"class Program_weight_tensor_meta_{meta.name}:\n{lines}"


def format_metas(metas: list[TensorMeta]) -> str:
    return "\n\n".join(map(_class_for, metas))
