import type { ProcessGroup } from "../../distributed/index.js";
import { type Tensor, zeros } from "../../torch/index.js";
import type { User } from "../data/user.js";
import type { Experiment } from "../experiment.js";
import { namingUser } from "./batches.js";
import { trainClient } from "./client.js";
import type { FlatModel } from "./model.js";
import { privatize_ } from "./privacy.js";
import { quantize_ } from "./quantize.js";
import { seedFor } from "./random.js";
import { balance, type Participant, sampleClients } from "./sampling.js";
import { weightOf } from "./weights.js";

export interface Contribution extends Participant {
  weight: number;
  samples: number;
  /** The mean over its batches. */
  loss: number;
}

/** A round's work. The sums of weight × (global − local) are whole only on rank 0, and last until the next round. */
export interface RoundUpdates {
  contributions: Contribution[];
  fresh: Tensor;
  stale: Tensor | undefined;
}

/** Trains each round's clients, spread over the ranks. */
export class Clients {
  /** In float64, where DGA's weights do not underflow and the order of the sum hardly shows. */
  readonly #sums: Tensor;
  readonly #update: Tensor;

  constructor(
    private readonly experiment: Experiment,
    private readonly model: FlatModel,
    private readonly users: User[],
    private readonly group: ProcessGroup,
  ) {
    const rows = experiment.settings.staleChance > 0 ? 2 : 1;
    this.#sums = zeros([rows, model.global.numel()], { dtype: "float64", device: model.global.device });
    this.#update = model.global.clone();
  }

  async train(round: number, lr: number): Promise<RoundUpdates> {
    const { users, group } = this;
    const participants = sampleClients(this.experiment.settings, round, users.length);
    const mine = balance(participants, ({ index }) => users[index]!.numSamples, group.worldSize)[group.rank]!;
    const [fresh, stale] = this.#sums.zero_().unbind();
    const contributed = mine.map((participant) => {
      const contribution = this.#contribute(participant, round, lr);
      const { weight, isStale } = contribution;
      if (weight > 0) (isStale ? stale : fresh)!.add_(this.#update, { alpha: weight });
      return contribution;
    });
    const [, all] = await Promise.all([group.reduce(this.#sums, 0), group.allGatherObject(contributed)]);
    return { contributions: all.flat().sort((a, b) => a.index - b.index), fresh: fresh!, stale };
  }

  /** Leaves the client's update in `#update`. */
  #contribute(participant: Participant, round: number, lr: number): Contribution {
    const { experiment, model } = this;
    const { seed, weighting, privacy, client } = experiment.settings;
    const user = this.users[participant.index]!;
    seedFor(seed, "client", round, participant.index);
    const stats = namingUser(experiment.task, user, () => trainClient(experiment, model, user, lr));

    const { parameters, buffers } = model.parts(this.#update.copy_(model.global).sub_(model.local));
    // Statistics would give the client's data away unclipped. A constant mask of infinities leaves NaN here.
    if (privacy) buffers.zero_();
    else buffers.nanToNum_(0, 0, 0);
    let weight = weightOf(weighting, stats, parameters);
    if (weight > 0 && privacy) weight = privatize_(parameters, weight, privacy);
    if (weight > 0 && client.quantization) {
      const { threshold, anneal, bits } = client.quantization;
      for (const piece of model.perParameter(this.#update))
        quantize_(piece, threshold * anneal ** round, bits);
    }
    return { ...participant, weight, samples: stats.samples, loss: stats.lossSum / stats.batches };
  }
}
