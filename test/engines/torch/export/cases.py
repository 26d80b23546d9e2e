"""Usage: cases.py FOLDER. Exports small modules that use corners of the format, with their results."""

import sys
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch import nn
from torch.export import Dim
from torch.utils._pytree import _register_namedtuple, tree_leaves
from torch_distributor.export import save

folder = Path(sys.argv[1])
torch.manual_seed(0)


class Pair(NamedTuple):
    total: torch.Tensor
    rest: dict


_register_namedtuple(Pair, serialized_type_name="cases.Pair")


@torch.library.custom_op("cases::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


twice.register_fake(torch.empty_like)


class Case(nn.Module):
    def __init__(self, run):
        super().__init__()
        self.run = run
        self.fc = nn.Linear(4, 4)
        self.norm = nn.BatchNorm1d(4)
        self.lstm = nn.LSTM(4, 3, batch_first=True)
        self.table = torch.arange(8.0).view(2, 4).t()  # not registered, and not contiguous
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("scale", torch.full((4,), 0.5), persistent=False)

    def forward(self, x):
        return self.run(self, x)


def scalars(m, x):
    steps = torch.arange(x.shape[0])
    return (
        steps * 2.0,
        steps * 2,
        torch.full((2,), 3.0),
        m.fc(x).masked_fill(x > 1, -torch.inf).softmax(0)[1:],
    )


def sizes(m, x):
    n = x.shape[0]
    return (
        m.fc(x).repeat(2, 1)[: n + n // 2] * (n / 2),
        torch.ones(torch.sym_max(n % 4, 2)),
        x.new_ones(n) * n**2,
    )


def regions(m, x):
    with torch.no_grad():
        m.calls.add_(1)
        m.fc.weight.mul_(0.5)
        target = m.fc(x)
    with torch.autocast("cpu"):
        low = m.fc(x)
    return m.fc(x) * target * m.calls, low


def branches(m, x):
    h = m.fc(x)
    return [
        torch.cond(test, lambda h: h.sin(), lambda h: m.fc(h) * 2, (h,))
        for test in (h.sum() > 99, h.sum() < 99)
    ]


def lists(m, x):
    a, b = m.fc(x).chunk(2, dim=1)
    values, indices = torch.cat([b, a], 1).max(1)
    h = x.clone()
    h[:, 1] += values
    return h[:, torch.tensor([3, 1])] @ m.table.t() * m.scale, indices


def values(m, x):
    return m.fc(x[x[:, 0] > 0]).sum(0), x * x.argmax().item()


def export(name, model, *args, **options):
    program = torch.export.export(model, args, **options)
    torch.export.save(
        program.run_decompositions() if name == "decomposed" else program, folder / f"{name}.pt2"
    )


CASES = {
    "scalars": scalars,
    "sizes": sizes,
    "regions": regions,
    "branches": branches,
    "lists": lists,
    "values": values,
    "decomposed": lambda m, x: m.norm(m.fc(x)).relu_(),
    "recurrent": lambda m, x: m.lstm(x[:, None].expand(-1, 3, -1))[0],
}
for name, run in CASES.items():
    model, x = Case(run), torch.randn(7, 4)
    export(name, model, torch.randn(6, 4), dynamic_shapes=[{0: Dim.AUTO}])
    outputs = tree_leaves(model(x))
    sum(output.float().square().sum() for output in outputs if output.requires_grad).backward()
    expected = {"x": x, **{f"output {i}": output for i, output in enumerate(outputs)}}
    expected |= {
        f"grad {key}": value.grad for key, value in model.named_parameters() if value.grad is not None
    }
    expected |= {f"state {key}": value for key, value in model.state_dict().items()}
    save_file(
        {key: value.detach().contiguous() for key, value in expected.items()}, folder / f"{name}.safetensors"
    )


class Nested(nn.Module):
    def forward(self, batch, pair, *, power, flip):
        return Pair(batch["a"] + batch["b"], {"product": (pair[0] * pair[1]) ** power, "none": None})


class Even(nn.Module):
    def forward(self, x):
        return x + 1 if x.shape[0] % 2 == 0 else x - 1


class Rows(nn.Module):
    def forward(self, x, y):
        return x.view(-1, 2).sum(1) + y


one = torch.ones(2)
save(Nested(), folder / "nested.pt2", ({"a": one, "b": one}, [one, one]), {"power": 2, "flip": False})
save(Even(), folder / "even.pt2", (torch.ones(4),))
half = Dim("half", min=3, max=8)
export("rows", Rows(), torch.ones(8), torch.ones(4), dynamic_shapes=[{0: 2 * half}, {0: half}])
export("custom", Case(lambda m, x: twice(x)), torch.ones(2, 4))
