import * as torch from "torch-distributor/torch";

const { nn, optim } = torch;

export function mlp(seed: number) {
  torch.manualSeed(seed);
  return new nn.Sequential(
    new nn.Linear(20, 300),
    new nn.ReLU(),
    new nn.Linear(300, 300),
    new nn.Linear(300, 4),
  );
}

/** Rows `start` to `start + rows` of a batch of 16 that is the same everywhere. */
export function lossOn(
  model: torch.nn.Module,
  step: number,
  start: number,
  rows: number,
  device: torch.Device = "cpu",
) {
  torch.manualSeed(100 + step);
  const [inputs, labels] = [torch.randn([16, 20]).to(device), torch.randint(4, [16]).to(device)];
  return nn.functional.crossEntropy(
    model.forward(inputs.narrow(0, start, rows)),
    labels.narrow(0, start, rows),
  );
}

export function train(model: torch.nn.Module, backward: (step: number) => void) {
  const optimizer = new optim.SGD(model.parameters(), { lr: 0.05, momentum: 0.9 });
  for (let step = 0; step < 10; step++) {
    optimizer.zeroGrad();
    backward(step);
    optimizer.step();
  }
  return torch.cat(model.parameters().map((parameter) => parameter.detach().flatten()));
}
