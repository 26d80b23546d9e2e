import { nn, randperm, type Tensor } from "../../torch/index.js";
import { withGradients } from "../../torch/nn/gradients.js";
import { checkTensor } from "../../torch/tensor.js";
import type { User } from "../data/user.js";
import type { Experiment } from "../experiment.js";
import { batchesOf, datasetOf, sizeOf } from "./batches.js";
import type { FlatModel } from "./model.js";
import { Moments } from "./weights.js";

/** What a client's training came to. */
export interface Effort {
  samples: number;
  batches: number;
  /** The sum of the batches' mean losses. */
  lossSum: number;
  /** Of every element of every batch's gradient. Empty unless the client's weight depends on them. */
  gradients: Moments;
}

/** Adds the gradient of FedProx's term, mu / 2 × the squared distance from the global parameters. */
function pullTowards(anchors: Map<Tensor, Tensor>, mu: number): void {
  withGradients(anchors.keys(), (grads, parameters) => {
    parameters.forEach((parameter, index) =>
      grads[index]!.add_(parameter.sub(anchors.get(parameter)!), { alpha: mu }),
    );
  });
}

/** Trains the module from the global values on one user's data, with a fresh optimizer. */
export function trainClient(
  { task, settings }: Experiment,
  model: FlatModel,
  user: User,
  lr: number,
): Effort {
  const { client, weighting } = settings;
  const { module, parameters } = model;
  const { device } = model.global;
  const watchesGradients =
    weighting.by === "softmax" && weighting.statistic !== "loss" && !weighting.ofUpdate;
  const anchors = new Map(
    model.perParameter(model.global).map((anchor, index) => [parameters[index]!, anchor]),
  );
  const dataset = datasetOf(task, user, "train");
  const optimizer = client.makeOptimizer(parameters, lr);
  const effort = { samples: 0, batches: 0, lossSum: 0, gradients: new Moments() };

  function step(batch: Tensor[]): number {
    const loss = task.loss(module, batch);
    checkTensor("the task's loss", loss);
    loss.backward();
    if (client.mu > 0) pullTowards(anchors, client.mu);
    if (client.maxGradNorm) nn.utils.clipGradNorm_(parameters, client.maxGradNorm);
    if (watchesGradients)
      withGradients(parameters, (grads) => grads.forEach((grad) => effort.gradients.add(grad)));
    optimizer.step();
    optimizer.zeroGrad();
    return loss.item();
  }

  model.reset();
  module.train();
  for (let epoch = 0; epoch < client.epochs; epoch++) {
    const order = randperm(dataset.length).toArray<number[]>();
    const limit = effort.samples + client.maxSamples;
    for (const batch of batchesOf(dataset, order, settings.data.train.batchSize, device)) {
      effort.lossSum += step(batch);
      effort.samples += sizeOf(task, batch);
      effort.batches++;
      if (effort.samples >= limit) break;
    }
  }
  return effort;
}
