import type { ProcessGroup } from "../../distributed/index.js";
import { isTensor, noGrad } from "../../torch/index.js";
import { checkType } from "../../support/validation/arguments.js";
import type { User } from "../data/user.js";
import type { Experiment } from "../experiment.js";
import { asInputError } from "../input-errors.js";
import type { UserDataset } from "../task.js";
import { batchesOf, datasetOf, namingUser, sizeOf } from "./batches.js";
import type { FlatModel } from "./model.js";
import { seedFor } from "./random.js";
import { balance } from "./sampling.js";

export type Scores = Record<string, number>;

/** Metrics that are each weighted by a count of samples. */
type MetricSums = { samples: number; sums: Scores };

function add(tally: MetricSums, samples: number, scores: Scores, factor: number): MetricSums {
  tally.samples += samples;
  for (const [name, score] of Object.entries(scores))
    tally.sums[name] = (tally.sums[name] ?? 0) + factor * score;
  return tally;
}

/** Scores the global model on one split. Each rank keeps the same share of its users for the whole run. */
export class Evaluator {
  readonly #mine: { user: User; dataset: UserDataset }[];

  constructor(
    private readonly experiment: Experiment,
    private readonly split: "val" | "test",
    users: User[],
    private readonly group: ProcessGroup,
  ) {
    this.#mine = balance(users, ({ numSamples }) => numSamples, group.worldSize)[group.rank]!.map((user) => {
      seedFor(experiment.settings.seed, "dataset", split, user.id);
      return {
        user,
        dataset: namingUser(experiment.task, user, () => datasetOf(experiment.task, user, split)),
      };
    });
  }

  async score(model: FlatModel): Promise<Scores> {
    model.reset();
    model.module.eval();
    const mine: MetricSums = { samples: 0, sums: {} };
    for (const { user, dataset } of this.#mine) {
      // The same in every round, so that random masks do not blur the comparison of two models.
      seedFor(this.experiment.settings.seed, this.split, user.id);
      namingUser(this.experiment.task, user, () => noGrad(() => this.#tally(model, dataset, mine)));
    }
    const all = (await this.group.allGatherObject(mine)).reduce(
      (total, { samples, sums }) => add(total, samples, sums, 1),
      { samples: 0, sums: {} },
    );
    if (all.samples === 0)
      throw asInputError(new RangeError(`The task found no sample to use in the ${this.split} data.`));
    return Object.fromEntries(Object.entries(all.sums).map(([name, sum]) => [name, sum / all.samples]));
  }

  #tally({ module, global }: FlatModel, dataset: UserDataset, tally: MetricSums): void {
    const { task, settings } = this.experiment;
    const order = Array.from({ length: dataset.length }, (_, index) => index);
    for (const batch of batchesOf(dataset, order, settings.data[this.split].batchSize, global.device)) {
      const { loss = task.loss(module, batch), ...others } = task.metrics?.(module, batch) ?? {};
      const scores: Scores = {};
      for (const [name, value] of Object.entries({ loss, ...others })) {
        scores[name] = isTensor(value) ? value.item() : value;
        checkType(`the task's metric "${name}"`, scores[name], "number");
      }
      const size = sizeOf(task, batch);
      add(tally, size, scores, size);
    }
  }
}
