import { nn, optim, type Tensor, tensor, zerosLike } from "../../torch/index.js";
import type { Schedule } from "../config/optimizer.js";
import type { Settings } from "../config/settings.js";
import type { FlatModel } from "./model.js";
import { addGlobalNoise_ } from "./privacy.js";
import { seedFor } from "./random.js";
import type { RoundUpdates } from "./round.js";

const prefixed = (prefix: string, state: nn.StateDict = {}) =>
  Object.fromEntries(Object.entries(state).map(([key, value]) => [prefix + key, value]));

const under = (prefix: string, state: nn.StateDict) =>
  Object.fromEntries(
    Object.entries(state).flatMap(([key, value]) =>
      key.startsWith(prefix) ? [[key.slice(prefix.length), value]] : [],
    ),
  );

/**
 * FLUTE's server, which runs on rank 0 beside that rank's clients. It treats the clients' average update as a
 * gradient of the global model.
 */
export class Server {
  readonly #parameters: Tensor[];
  readonly #gradient: Tensor;
  readonly #optimizer: optim.Optimizer;
  readonly #schedule: Schedule | undefined;
  /** The updates that were held back from the last round. */
  #late: { sum: Tensor; weight: number } | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly model: FlatModel,
  ) {
    this.#parameters = model.perParameter(model.global).map((view) => new nn.Parameter(view));
    this.#gradient = zerosLike(model.global);
    model.perParameter(this.#gradient).forEach((view, index) => (this.#parameters[index]!.grad = view));
    this.#optimizer = settings.server.makeOptimizer(this.#parameters, settings.server.lr);
    this.#schedule = settings.server.schedule?.make(this.#optimizer);
  }

  get lr(): number {
    return this.#optimizer.paramGroups[0]!.lr;
  }

  /** Moves the global model, unless no update has arrived. */
  step(round: number, { contributions, fresh, stale }: RoundUpdates): void {
    const { seed, privacy, server } = this.settings;
    const weightOf = (isStale: boolean) =>
      contributions.reduce((sum, client) => sum + (client.isStale === isStale ? client.weight : 0), 0);
    const total = weightOf(false) + (this.#late?.weight ?? 0);
    if (this.#late) fresh.add_(this.#late.sum);
    this.#late = stale && { sum: stale.clone(), weight: weightOf(true) };
    if (total === 0) return;

    const { parameters, buffers } = this.model.parts(this.#gradient.copy_(fresh.div_(total)));
    if (privacy) {
      seedFor(seed, "server", round);
      addGlobalNoise_(parameters, contributions.filter(({ weight }) => weight > 0).length, privacy);
    }
    if (server.maxGradNorm) nn.utils.clipGradNorm_(this.#parameters, server.maxGradNorm);
    this.#optimizer.step();
    // Running statistics are not learnt, so they are plainly averaged.
    this.model.parts(this.model.global).buffers.sub_(buffers);
  }

  stepSchedule(valLoss: number | undefined): void {
    if (this.#schedule instanceof optim.lrScheduler.ReduceLROnPlateau) this.#schedule.step(valLoss!);
    else this.#schedule?.step();
  }

  stateDict(): nn.StateDict {
    const late = this.#late && {
      sum: this.#late.sum,
      weight: tensor(this.#late.weight, { dtype: "float64" }),
    };
    return {
      ...prefixed("optimizer.", this.#optimizer.stateDict()),
      ...prefixed("schedule.", this.#schedule?.stateDict()),
      ...prefixed("late.", late),
    };
  }

  loadStateDict(state: nn.StateDict): void {
    this.#optimizer.loadStateDict(under("optimizer.", state));
    this.#schedule?.loadStateDict(under("schedule.", state));
    const { sum, weight } = under("late.", state);
    this.#late = sum && { sum: sum.to(this.#gradient.device), weight: weight!.item() };
  }
}
