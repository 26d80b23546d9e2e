import { type FederatedTask, splitByLabel, splitIid, type TaskConfig } from "torch-distributor/federated";
import { nn, type Tensor } from "torch-distributor/torch";
import { readMnist } from "../read-mnist.js";

function digits(part: "train" | "test") {
  const [x, y] = readMnist(part).tensors;
  return { x, y };
}

export default function mnist(config: TaskConfig): FederatedTask<nn.Sequential, [Tensor, Tensor]> {
  const split = config.model.choice("split", ["iid", "by_label"]) === "by_label" ? splitByLabel : splitIid;
  return {
    model: () =>
      new nn.Sequential(
        new nn.Linear(784, 200),
        new nn.ReLU(),
        new nn.Linear(200, 200),
        new nn.ReLU(),
        new nn.Linear(200, 10),
      ),
    loss: (model, [x, y]) => nn.functional.crossEntropy(model.forward(x), y),
    metrics(model, [x, y]) {
      const logits = model.forward(x);
      return { loss: nn.functional.crossEntropy(logits, y), acc: logits.argmax(1).eq(y).float().mean() };
    },
    users: {
      train: () => split(digits("train"), { numClients: 100 }),
      // Several users, so that the ranks share the work.
      test: () => splitIid(digits("test"), { numClients: 10 }),
    },
  };
}
