"""Evaluates the Python side of each row of the table, as JSON on stdin. harness.ts has the twin helpers."""

import json
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn, optim


def randn(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def call(function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    outputs = tensors_in(function(*inputs, **options))
    for output in outputs:
        if output.requires_grad:
            output.backward(torch.randn(output.shape, dtype=output.dtype), retain_graph=True)
    return {"outputs": outputs, "inputGrads": [tensor.grad for tensor in tensors_in(inputs)]}


def layer(module: nn.Module, *inputs: Any, **options: Any) -> Any:
    initial = [(key, value.clone()) for key, value in module.state_dict().items()]
    # Norms start as the identity and many biases as zero, which would hide one that is misused.
    for parameter in module.parameters():
        parameter.data.add_(torch.randn(parameter.shape), alpha=0.1)
    training = call(module, *inputs, **options)
    return {
        "initial": initial,
        "training": training,
        "grads": [(name, parameter.grad) for name, parameter in module.named_parameters()],
        "buffers": list(module.named_buffers()),
        "evaluation": tensors_in(module.eval()(*inputs, **options)),
    }


def train(make_optimizer: Callable[..., Any], make_scheduler: Callable[..., Any] | None = None) -> Any:
    model = nn.Sequential(nn.Linear(5, 19), nn.Tanh(), nn.Linear(19, 2))
    late = nn.Parameter(torch.randn(2))
    optimizer = make_optimizer([*model.parameters(), late])
    scheduler = make_scheduler(optimizer) if make_scheduler else None
    rates = []
    for step in range(20):
        optimizer.zero_grad()
        output = model(torch.randn(8, 5))
        loss = nn.functional.mse_loss(output + late if step >= 3 else output, torch.randn(8, 2))
        loss.backward()
        rates.append([group["lr"] for group in optimizer.param_groups])
        optimizer.step()
        if isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau):
            scheduler.step(loss.item())
        elif scheduler:
            scheduler.step()
    return {"rates": rates, "weights": [*model.parameters(), late]}


def clipped(clip: Callable[..., Any]) -> Any:
    model = nn.Linear(4, 3)
    model(torch.randn(6, 4)).square().sum().backward()
    return [clip(model.parameters()), [parameter.grad for parameter in model.parameters()]]


def epochs(source: Iterable[Any]) -> Any:
    rounds = []
    for epoch in range(2):
        if hasattr(source, "set_epoch"):
            source.set_epoch(epoch)
        rounds.append([*source])
    return {"rounds": rounds, "length": len(source), "nextRandom": torch.rand(1)}  # type: ignore[arg-type]


def encode(tensor: Tensor) -> Any:
    dtype = str(tensor.dtype).removeprefix("torch.")
    return {"shape": tensor.shape, "dtype": dtype, "values": tensor.double().flatten().tolist()}


def main() -> None:
    names = {
        **globals(),
        "F": nn.functional,
        "data": torch.utils.data,
        "lr": optim.lr_scheduler,
        "rnn": nn.utils.rnn,
    }
    results = []
    for expression in json.load(sys.stdin):
        torch.manual_seed(0)
        results.append(eval(expression, names))
    json.dump(results, sys.stdout, default=encode, allow_nan=False)


if __name__ == "__main__":
    main()
