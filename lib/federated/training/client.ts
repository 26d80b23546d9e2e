import { nn, randperm, type Tensor } from "../../torch/index.js";
import { withGradients } from "../../torch/nn/gradients.js";
import { checkTensor } from "../../torch/tensor.js";
import type { User } from "../data/user.js";
import type { Experiment } from "../experiment.js";
import { batchesOf, datasetOf, sizeOf } from "./batches.js";
import type { FlatModel } from "./model.js";
import { Moments } from "./weights.js";

/** Totals over one client's training in one round. */
export interface ClientStats {
  samples: number;
  batches: number;
  /** The sum of the batches' mean losses. */
  lossSum: number;
  /** Of every element of every batch's gradient. Empty unless the client's weight depends on them. */
  gradients: Moments;
}

/** Adds the gradient of FedProx's term, mu / 2 × the squared distance from the global parameters. */
function addProximalGradient(globalParameters: Map<Tensor, Tensor>, mu: number): void {
  withGradients(globalParameters.keys(), (grads, parameters) => {
    parameters.forEach((parameter, index) =>
      grads[index]!.add_(parameter.sub(globalParameters.get(parameter)!), { alpha: mu }),
    );
  });
}

/** Trains the module from the global values on one user's data, with a fresh optimizer. */
export function trainClient(
  { task, settings }: Experiment,
  model: FlatModel,
  user: User,
  lr: number,
): ClientStats {
  const { client, weighting } = settings;
  const { module, parameters } = model;
  const { device } = model.global;
  const watchesGradients =
    weighting.by === "softmax" && weighting.statistic !== "loss" && !weighting.ofUpdate;
  const globalParameters = new Map(
    model.perParameter(model.global).map((globalParameter, index) => [parameters[index]!, globalParameter]),
  );
  const dataset = datasetOf(task, user, "train");
  const optimizer = client.makeOptimizer(parameters, lr);
  const stats = { samples: 0, batches: 0, lossSum: 0, gradients: new Moments() };

  function step(batch: Tensor[]): number {
    const loss = task.loss(module, batch);
    checkTensor("the task's loss", loss);
    loss.backward();
    if (client.mu > 0) addProximalGradient(globalParameters, client.mu);
    if (client.maxGradNorm) nn.utils.clipGradNorm_(parameters, client.maxGradNorm);
    if (watchesGradients)
      withGradients(parameters, (grads) => grads.forEach((grad) => stats.gradients.add(grad)));
    optimizer.step();
    optimizer.zeroGrad();
    return loss.item();
  }

  model.reset();
  module.train();
  for (let epoch = 0; epoch < client.epochs; epoch++) {
    const order = randperm(dataset.length).toArray<number[]>();
    const limit = stats.samples + client.maxSamples;
    for (const batch of batchesOf(dataset, order, settings.data.train.batchSize, device)) {
      stats.lossSum += step(batch);
      stats.samples += sizeOf(task, batch);
      stats.batches++;
      if (stats.samples >= limit) break;
    }
  }
  return stats;
}
