"""`make_samples.py FOLDER`: writes samples as GraphNet does, from graphs that torch.compile captures.

Prints the number of operations in each graph. All are marked for CUDA, though they are made on a CPU.
"""

import json
import math
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shrink = [nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)]
        self.shortcut = nn.Sequential(*(shrink if stride > 1 else []))

    def forward(self, x):
        out = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), inplace=True)))
        out += self.shortcut(x)
        return F.relu(out, inplace=True)


def resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    blocks = map(Block, widths, widths[1:])
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


class Medley(nn.Module):
    """What a tracer would lose, and values other than tensors that a cut may have to pass on."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 8)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, ids, mask):
        x = self.embedding(ids) + torch.arange(ids.size(1), device=ids.device)[:, None]
        x = self.attention(x, x, x * 2, need_weights=False)[0]
        left, right = x.chunk(2, dim=-1)
        left = left.masked_fill(~mask[..., None], -math.inf).softmax(1)
        view = left[:, 1:]
        view *= torch.tensor(0.5)
        left[:, 0] = 1
        best, index = F.dropout(left @ right.mT, 0.5, training=True).max(-1)
        return best.view(ids.size(1), -1) / ids.size(1), index, ids


def meta_class(name, value):
    tensor = value if isinstance(value, torch.Tensor) else torch.tensor(int(value))
    facts = {"name": name, "shape": list(tensor.shape), "dtype": str(tensor.dtype), "mean": None, "std": None}
    facts["device"] = "cuda:0" if tensor is value else "cpu"
    if tensor.is_floating_point():
        facts |= {"mean": round(tensor.mean().item(), 3), "std": round(tensor.std().item(), 3)}
    if tensor.numel() >= 64 and tensor.dtype is torch.int64:
        facts |= {"min_val": tensor.min().item(), "max_val": tensor.max().item()}
    else:
        facts["data"] = tensor.flatten().tolist() if tensor.numel() < 64 else None
    lines = [
        f"class Program_weight_tensor_meta_{name}:",
        *(f"    {key} = {fact!r}" for key, fact in facts.items()),
    ]
    return "\n".join(lines) + "\n\n\n"


def write_sample(folder, model, *inputs):
    counts = []

    def capture(graph_module, arguments):
        nodes = list(graph_module.graph.nodes)
        counts.append(len(nodes) - len(arguments) - 1)
        code = graph_module.code.strip().replace("device(type='cpu')", "device(type='cuda', index=0)")
        header = "import torch\nfrom torch import device, inf\n\n\nclass GraphModule(torch.nn.Module):\n    "
        values = [each.node.hint if isinstance(each, torch.SymInt) else each for each in arguments]
        folder.mkdir(parents=True)
        (folder / "model.py").write_text(header + code.replace("\n", "\n    ") + "\n")
        (folder / "weight_meta.py").write_text(
            "".join(map(meta_class, [node.target for node in nodes], values))
        )
        (folder / "input_meta.py").write_text("")
        (folder / "graph_net.json").write_text('{"framework": "torch"}')
        return graph_module

    with torch.no_grad():
        torch.compile(model.eval(), backend=capture, fullgraph=True)(*inputs)
    return counts[0]


torch.manual_seed(0)
ids, mask = torch.randint(50, (2, 40)), torch.ones(2, 40, dtype=torch.bool)
for tensor in (ids, mask):
    torch._dynamo.mark_dynamic(tensor, 1)
samples = {"resnet18": (resnet18(), torch.randn(1, 3, 224, 224)), "medley": (Medley(), ids, mask)}
print(json.dumps({name: write_sample(Path(sys.argv[1], name), *parts) for name, parts in samples.items()}))
