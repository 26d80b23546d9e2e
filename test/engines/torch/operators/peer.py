"""Evaluates each expression in the JSON list on stdin. The answer is its value, or null if it raises."""

import json
import sys
import warnings
from math import inf, nan  # noqa: F401

import torch


def tensor(elements, dtype, shape):
    return torch.tensor(elements, dtype=torch.float64).reshape(shape).to(dtype)


def assigned(target, indices, value):
    target[indices] = value
    return target


class Brackets:
    def __getitem__(self, indices):
        return indices


at = Brackets()


def plain(value):
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if not isinstance(value, torch.Tensor):
        return value
    real = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
    elements = [str(element) for element in real.double().flatten().tolist()]
    return {"dtype": plain(value.dtype), "shape": list(value.shape), "elements": elements}


def evaluate(expression):
    torch.manual_seed(0)
    try:
        return {"value": plain(eval(expression, {**globals(), "x": torch.arange(24.0).view(2, 3, 4)}))}
    except Exception:
        return None


warnings.simplefilter("ignore")
torch.set_num_threads(1)
expressions = json.load(sys.stdin)
with open(3, "w") as answers:  # LAPACK complains on stdout
    json.dump([evaluate(expression) for expression in expressions], answers)
