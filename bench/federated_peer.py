"""The PyTorch side of federated.ts: FedAvg as a plain loop. Each line of input asks for so many rounds."""

import json
import sys
import time
from pathlib import Path

import torch
from torch import nn

CLIENTS, CLIENTS_PER_ROUND, BATCH_SIZE = 100, 10, 10

Client = tuple[torch.Tensor, torch.Tensor]


def read_clients(folder: Path) -> list[Client]:
    def read(name: str, header: int) -> torch.Tensor:
        return torch.frombuffer(bytearray((folder / name).read_bytes()), dtype=torch.uint8, offset=header)

    images = read("train-images-idx3-ubyte", 16).view(-1, 784) / 255
    labels = read("train-labels-idx1-ubyte", 8).long()
    return [(images[rows], labels[rows]) for rows in torch.randperm(len(labels)).chunk(CLIENTS)]


def play_round(model: nn.Module, clients: list[Client]) -> dict[str, float]:
    start = time.perf_counter()
    shared = {name: value.clone() for name, value in model.state_dict().items()}
    average = {name: torch.zeros_like(value) for name, value in shared.items()}
    losses = []
    for index in torch.randperm(CLIENTS)[:CLIENTS_PER_ROUND].tolist():
        images, labels = clients[index]
        model.load_state_dict(shared)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for rows in torch.randperm(len(labels)).split(BATCH_SIZE):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        for name, value in model.state_dict().items():
            average[name].add_(value, alpha=1 / CLIENTS_PER_ROUND)
    model.load_state_dict(average)
    return {"ms": (time.perf_counter() - start) * 1000, "loss": sum(losses) / len(losses)}


def main(folder: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    clients = read_clients(Path(folder))
    model = nn.Sequential(nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 10))
    for line in sys.stdin:
        print(json.dumps([play_round(model, clients) for _ in range(int(line))]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
