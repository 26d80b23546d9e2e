"""PyTorch's side of ../pieces.test.ts, on 2 ranks. ours.js does the same, step by step."""

import json
import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.nn.functional as functional
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.utils.checkpoint import checkpoint

dist.init_process_group("gloo")
rank, found = dist.get_rank(), {}


def note(name, *tensors):
    found[name] = [value for tensor in tensors for value in torch.as_tensor(tensor).flatten().tolist()]


def grads(model):
    return [each.grad for each in model.parameters()]


def network(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 5), nn.Dropout(), nn.Tanh(), nn.Linear(5, 3))


class SplitAndSquare(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        squared, order = x.square() * factor, x.argsort()
        ctx.save_for_backward(x)
        ctx.mark_non_differentiable(order)
        ctx.factor = factor
        return squared, order, x.neg()

    @staticmethod
    def backward(ctx, of_squared, _, of_negated):
        return of_squared * ctx.saved_tensors[0] * 2 * ctx.factor - of_negated, None


model = network(0)
model[0].register_forward_pre_hook(lambda _, inputs: inputs[0] * 2)
model[2].register_forward_hook(lambda _, inputs, output: output + inputs[0])
x = torch.randn(4, 3, requires_grad=True)
with torch.autocast("cpu"):
    y = checkpoint(model, x, use_reentrant=False).float()
y.register_hook(lambda grad: grad.clamp(-0.5, 0.5))
SplitAndSquare.apply(y, 3)[0].sum().backward()
note("hooks, a custom function and recomputation", y, x.grad, *grads(model))

torch.manual_seed(rank)
x = torch.randn(4, 2, requires_grad=True)
gathered = torch.cat(functional.all_gather(x))
outputs = [functional.all_reduce(x), gathered, functional.all_reduce(x.square()).chunk(2)[rank]]
sum((output * torch.randn(output.shape)).sum() for output in outputs).backward()
note("collectives with gradients", *outputs, x.grad)

# PyTorch's SyncBatchNorm needs a GPU, and is defined as a BatchNorm over the joined batches.
torch.manual_seed(1)
norm, x, weights = (
    nn.BatchNorm2d(3),
    (torch.randn(5, 3, 2, 2) + 100).requires_grad_(),
    torch.randn(5, 3, 2, 2),
)
nn.init.normal_(norm.weight)
y = norm(x)
(y * weights).sum().backward()
own = slice(0, 1) if rank == 0 else slice(1, 5)
note(
    "SyncBatchNorm",
    y[own],
    x.grad[own],
    *grads(norm),
    norm.running_mean,
    norm.running_var,
    norm.eval()(x[own]),
)

for finds_unused in (False, True):
    model = network(2).append(nn.BatchNorm1d(3))
    ddp = nn.parallel.DistributedDataParallel(model, find_unused_parameters=finds_unused)
    optimizer = torch.optim.SGD(ddp.parameters(), lr=0.1)
    torch.manual_seed(rank)
    with ddp.join():
        for _ in range(1 + 3 * rank):
            optimizer.zero_grad()
            with ddp.no_sync():
                ddp(torch.randn(4, 3)).sin().sum().backward()
            ddp(torch.randn(4, 3)).sin().sum().backward()
            optimizer.step()
    note(f"join {int(finds_unused)}", *model.state_dict().values())

model, scales = network(3), []
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu", init_scale=2**17, growth_interval=2)
for _ in range(10):
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        loss = model(torch.randn(4, 3)).float().square().sum()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    scaler.step(optimizer)
    scaler.update()
    scales.append(scaler.get_scale())
note("GradScaler", scales, *model.parameters())

model = network(4)
for module in (model[0], model):
    fully_shard(module)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
torch.manual_seed(rank)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(4, 3)).square().sum().backward()
    optimizer.step()
note("fullyShard", *(each.to_local() for each in [*model.parameters(), *grads(model)]))

with open(os.path.join(sys.argv[1], f"{rank}.json"), "w") as file:
    json.dump(found, file)
dist.barrier()
dist.destroy_process_group()
