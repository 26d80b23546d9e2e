// The models of training.ts, each with a batch and its optimizer. training_models.py is its twin.

import * as torch from "torch-distributor/torch";
import { nn, optim, type Tensor } from "torch-distributor/torch";

const vocabulary = 1000;

const convolution = (inputs: number, width: number, size: number, stride: number) => [
  new nn.Conv2d(inputs, width, size, { stride, padding: size >> 1, bias: false }),
  new nn.BatchNorm2d(width),
];

class Block extends nn.Module {
  body: nn.Sequential;
  shortcut: nn.Sequential;

  constructor(inputs: number, width: number, stride: number) {
    super();
    const first = convolution(inputs, width, 3, stride);
    this.body = new nn.Sequential(...first, new nn.ReLU(true), ...convolution(width, width, 3, 1));
    this.shortcut = new nn.Sequential(...(stride > 1 ? convolution(inputs, width, 1, stride) : []));
  }

  forward(x: Tensor): Tensor {
    return this.body.forward(x).add_(this.shortcut.forward(x)).relu_();
  }
}

class Lstm extends nn.Module {
  lstm = new nn.LSTM(256, 256, 2, { batchFirst: true });

  forward(x: Tensor): Tensor {
    return this.lstm.forward(x)[0];
  }
}

function mlp(): nn.Module[] {
  return [
    new nn.Linear(784, 256),
    new nn.ReLU(),
    new nn.Linear(256, 128),
    new nn.ReLU(),
    new nn.Linear(128, 10),
  ];
}

function cnn(): nn.Module[] {
  const features = [new nn.Conv2d(1, 32, 3), new nn.ReLU(), new nn.Conv2d(32, 64, 3), new nn.ReLU()];
  const head = [new nn.Flatten(), new nn.Linear(9216, 128), new nn.ReLU(), new nn.Linear(128, 10)];
  return [...features, new nn.MaxPool2d(2), ...head];
}

function resnet18(): nn.Module[] {
  const layers: nn.Module[] = [...convolution(3, 64, 7, 2), new nn.ReLU(true), new nn.MaxPool2d(3, 2, 1)];
  for (const width of [64, 128, 256, 512]) {
    const inputs = Math.max(64, width / 2);
    layers.push(new Block(inputs, width, width / inputs), new Block(width, width, 1));
  }
  return [...layers, new nn.AdaptiveAvgPool2d(1), new nn.Flatten(), new nn.Linear(512, 10)];
}

function transformer(): nn.Module[] {
  return Array.from(
    { length: 4 },
    () => new nn.TransformerEncoderLayer(256, 4, 1024, 0, { batchFirst: true }),
  );
}

type Table = Record<string, [layers: () => nn.Module[], shape: [number, ...number[]]]>;
const classifiers: Table = {
  MLP: [mlp, [64, 784]],
  CNN: [cnn, [32, 1, 28, 28]],
  "ResNet-18": [resnet18, [32, 3, 32, 32]],
};
const languageModels: Table = { Transformer: [transformer, [4, 64]], LSTM: [() => [new Lstm()], [16, 32]] };

export function makeTask(name: string) {
  if (name in languageModels) {
    const [layers, shape] = languageModels[name]!;
    const module = new nn.Sequential(
      new nn.Embedding(vocabulary, 256),
      ...layers(),
      new nn.Linear(256, vocabulary),
      new nn.Flatten(0, 1),
    );
    const [inputs, labels] = [torch.randint(vocabulary, shape), torch.randint(vocabulary, shape).flatten()];
    return { module, optimizer: new optim.AdamW(module.parameters(), { lr: 1e-4 }), inputs, labels };
  }

  const [layers, shape] = classifiers[name]!;
  const module = new nn.Sequential(...layers());
  const [inputs, labels] = [torch.randn(shape), torch.randint(10, [shape[0]])];
  return {
    module,
    optimizer: new optim.SGD(module.parameters(), { lr: 1e-4, momentum: 0.9 }),
    inputs,
    labels,
  };
}
