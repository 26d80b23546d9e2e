"""Saves TorchScript models into a folder, with what PyTorch itself makes of them."""

import json
import sys
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor, nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.input_scale = nn.Parameter(torch.ones(4))
        self.frozen = nn.Parameter(torch.ones(4), requires_grad=False)
        self.body = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
        self.batchNorm = nn.BatchNorm1d(4)
        self.head = nn.Linear(4, 4, bias=False)
        self.head.weight = self.body[0].weight
        self.register_buffer("rows_seen", torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        self.rows_seen = self.rows_seen + x.size(0)
        return self.head(self.batchNorm(self.body(x * self.input_scale + self.frozen)))


class Summary(NamedTuple):
    row_sums: Tensor
    count: int


class Containers(nn.Module):
    def forward(self, pair: tuple[Tensor, float], parts: dict[str, list[Tensor]], bias: Tensor | None = None):
        total = pair[0] * pair[1] + torch.stack(parts["extra"]).sum(0)
        if bias is not None:
            total = total + bias
        return {"total": total}, [1, 2], "done"

    @torch.jit.export
    def summarise_rows(self, rows: dict[int, Tensor], count: int = 3) -> tuple[Summary, dict[int, Tensor]]:
        assert count > 0, "count must be positive"
        return Summary(rows[7].sum(1), count), rows


class Log(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = [0]

    def forward(self, value: int) -> list[int]:
        self.seen.append(value)
        return self.seen

    @torch.jit.export
    def last_seen(self) -> int:
        return self.seen[-1]


folder = sys.argv[1]
torch.jit.script(Log()).save(f"{folder}/log.pt")
torch.jit.script(nn.Linear(1024, 1024)).save(f"{folder}/wide.pt")
torch.manual_seed(0)
torch.jit.script(Net()).save(f"{folder}/net.pt")
torch.jit.script(Containers()).save(f"{folder}/containers.pt")
mlp = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4))
torch.jit.trace(mlp, torch.ones(1, 4)).save(f"{folder}/traced.pt")
torch.jit.freeze(torch.jit.script(mlp.eval())).save(f"{folder}/frozen.pt")
torch.save(mlp.state_dict(), f"{folder}/weights.pt")

net = torch.jit.load(f"{folder}/net.pt")
x = torch.randn(8, 4)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(5):
    optimizer.zero_grad()
    (net(x) - x).square().mean().backward()
    optimizer.step()
trained = {key: value.clone() for key, value in net.state_dict().items()}
results = {"x": x, "evaluated": net.eval()(x), "frozenOutput": mlp(x), **trained}
save_file(results, f"{folder}/expected.safetensors", {"keys": json.dumps(list(trained))})
