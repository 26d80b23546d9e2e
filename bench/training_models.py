"""The models of training.ts, each with a batch and its optimizer. training-models.ts is its twin."""

import torch
from torch import Tensor, nn

VOCABULARY = 1000


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)),
            *(nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)),
        )
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut.extend([nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)])

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x).add_(self.shortcut(x))
        return y.relu_()


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(256, 256, 2, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.lstm(x)[0]
        return output


def mlp() -> list[nn.Module]:
    return [nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)]


def cnn() -> list[nn.Module]:
    features = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
    return [*features, nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10)]


def resnet18() -> list[nn.Module]:
    layers = [nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    for inputs, width in [(64, 64), (64, 128), (128, 256), (256, 512)]:
        layers += [Block(inputs, width, width // inputs), Block(width, width, 1)]
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)]


def transformer() -> list[nn.Module]:
    return [nn.TransformerEncoderLayer(256, 4, 1024, 0, batch_first=True) for _ in range(4)]


def lstm() -> list[nn.Module]:
    return [Lstm()]


CLASSIFIERS = {
    "MLP": (mlp, [64, 784]),
    "CNN": (cnn, [32, 1, 28, 28]),
    "ResNet-18": (resnet18, [32, 3, 32, 32]),
}
LANGUAGE_MODELS = {"Transformer": (transformer, [4, 64]), "LSTM": (lstm, [16, 32])}


def make_task(name: str) -> tuple[nn.Module, torch.optim.Optimizer, Tensor, Tensor]:
    """The model, its optimizer, the inputs and their labels."""
    if name in LANGUAGE_MODELS:
        layers, shape = LANGUAGE_MODELS[name]
        model = nn.Sequential(
            nn.Embedding(VOCABULARY, 256), *layers(), nn.Linear(256, VOCABULARY), nn.Flatten(0, 1)
        )
        adamw = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
        return model, adamw, torch.randint(VOCABULARY, shape), torch.randint(VOCABULARY, shape).flatten()

    layers, shape = CLASSIFIERS[name]
    model = nn.Sequential(*layers())
    images, labels = torch.randn(shape), torch.randint(10, shape[:1])
    return model, torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, fused=True), images, labels
