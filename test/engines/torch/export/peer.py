"""Usage: peer.py FOLDER. Answers each line, "train NAME" or "load NAME", with a line of JSON."""

import json
import sys
from pathlib import Path

import torch
from models import MODELS, TEXT_MODELS, batch
from safetensors.torch import load_file, save_file
from torch_distributor.export import save

STEPS = 10
RANKS = 2
folder = Path(sys.argv[1])
torch.set_num_threads(1)


def loss_of(model, inputs):
    if "labels" in inputs:
        return model(**inputs).loss
    return torch.nn.functional.cross_entropy(model(inputs["x"]), inputs["y"])


def train(name):
    """Exports the model, and then trains it eagerly, with the sums that DDP makes over two ranks."""
    torch.manual_seed(0)
    model = MODELS[name]().eval()
    example = batch(name, 2, 8)
    save(model, folder / f"{name}.pt2", *(((), example) if name in TEXT_MODELS else ((example["x"],),)))
    assert not any(module.training for module in model.modules())

    batches = {
        (step, rank): batch(name, 3 + (step + rank) % 3, 5 + step)
        for step in range(STEPS)
        for rank in range(RANKS)
    }
    batches["eval", 0] = batch(name, 1, 13)
    flat = {
        f"{step}/{rank}/{key}": value for (step, rank), each in batches.items() for key, value in each.items()
    }
    save_file(flat, folder / f"{name}-batches.safetensors")

    model.train()
    if name in TEXT_MODELS:
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    else:
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    losses = [[] for _ in range(RANKS)]
    for step in range(STEPS):
        optimizer.zero_grad()
        for rank in range(RANKS):
            buffers = [buffer.clone() for buffer in model.buffers()]
            torch.manual_seed(RANKS * step + rank)
            loss = loss_of(model, batches[step, rank])
            (loss / RANKS).backward()
            losses[rank].append(loss.item())
            for buffer, before in zip(model.buffers(), buffers, strict=True):
                if rank > 0:  # only rank 0's statistics last
                    buffer.copy_(before)
        optimizer.step()
    return {
        "losses": losses,
        "evalLoss": loss_of(model.eval(), batches["eval", 0]).item(),
        "keys": list(model.state_dict()),
        "parameters": [[key, value.requires_grad] for key, value in model.named_parameters()],
    }


def load(name):
    """The evaluation loss of a fresh model with the weights that Node saved."""
    model = MODELS[name]().eval()
    model.load_state_dict(load_file(folder / f"{name}-trained.safetensors"), strict=True)
    flat = load_file(folder / f"{name}-batches.safetensors")
    return loss_of(
        model, {key.split("/")[2]: value for key, value in flat.items() if key.startswith("eval/")}
    ).item()


def rotary(name):
    """The logits at positions that bfloat16 cannot count, under autocast."""
    model = MODELS[name]().eval()
    state = load_file(folder / f"{name}-sharp.safetensors")
    ids = state.pop("ids")
    model.load_state_dict(state)
    with torch.no_grad(), torch.autocast("cpu"):
        return model(input_ids=ids).logits[0, -40:].flatten().tolist()


for line in sys.stdin:
    command, name = line.split()
    print(json.dumps({"train": train, "load": load, "rotary": rotary}[command](name)), flush=True)
