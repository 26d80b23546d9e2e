import { cat, type Device, nn, noGrad, type Tensor } from "../../torch/index.js";
import { checkModule } from "../../torch/nn/module.js";
import { setData } from "../../torch/nn/parameter.js";
import { nearest } from "../../support/validation/options.js";
import type { Experiment } from "../experiment.js";
import { asInputError, rejectAsInputError } from "../input-errors.js";
import { extrasOf } from "../tasks/built-in.js";
import { seedFor } from "./random.js";
import { loadPretrained } from "./saved-model.js";

/**
 * A module whose tensors are views of one vector, so that an update is one subtraction and one collective. The
 * vector holds the parameters that learn, and then the floating-point buffers, such as BatchNorm's statistics.
 */
export class FlatModel {
  readonly parameters: Tensor[];
  /** The module's own values, which a client changes. */
  readonly local: Tensor;
  /** The values that each client of the round starts from. */
  readonly global: Tensor;
  readonly #sizes: number[];
  readonly #counters: [buffer: Tensor, initial: Tensor][];

  constructor(readonly module: nn.Module) {
    this.parameters = module.parameters().filter(({ requiresGrad }) => requiresGrad);
    const tensors = [...this.parameters, ...module.buffers().filter((buffer) => buffer.isFloatingPoint())];
    if (this.parameters.length === 0) throw new TypeError("The task's model has no parameters to train.");
    if (new Set(tensors.map(({ dtype }) => dtype)).size > 1) {
      throw new TypeError("The model's parameters and buffers must share one dtype. Call to(dtype) on it.");
    }
    this.local = cat(tensors.map((tensor) => tensor.detach().flatten()));
    const views = this.local.split(tensors.map((tensor) => tensor.numel()));
    tensors.forEach((tensor, index) => setData(tensor, views[index]!.view(tensor.shape)));
    this.global = this.local.clone();
    this.#sizes = this.parameters.map((parameter) => parameter.numel());
    const counters = module.buffers().filter((buffer) => !buffer.isFloatingPoint());
    this.#counters = counters.map((buffer) => [buffer, buffer.clone()]);
  }

  /** Sets the module to the global values. */
  reset(): void {
    this.local.copy_(this.global);
    for (const [buffer, initial] of this.#counters) buffer.copy_(initial);
  }

  /** Makes `state` the global values. */
  load(state: nn.StateDict): void {
    this.module.loadStateDict(state);
    this.global.copy_(this.local);
  }

  /** The global values, by name. They last until the next client trains. */
  state(): nn.StateDict {
    this.reset();
    return this.module.stateDict();
  }

  /** The two parts of a vector that is laid out as the model's, as views. */
  parts(vector: Tensor): { parameters: Tensor; buffers: Tensor } {
    const [parameters, buffers] = vector.tensorSplit([this.#sizes.reduce((sum, size) => sum + size)]);
    return { parameters: parameters!, buffers: buffers! };
  }

  /** A view of `vector` for each parameter, in its shape. */
  perParameter(vector: Tensor): Tensor[] {
    const pieces = this.parts(vector).parameters.split(this.#sizes);
    return pieces.map((piece, index) => piece.view(this.parameters[index]!.shape));
  }
}

function freeze(module: nn.Module, layer: string, where: string): void {
  const named = module.namedParameters();
  const frozen = named.filter(([name]) => name === layer || name.startsWith(`${layer}.`));
  if (frozen.length === 0) {
    const meant = nearest(
      layer,
      named.map(([name]) => name),
    );
    throw asInputError(
      new RangeError(
        `${where}: model_config.freeze_layer names "${layer}", which the model lacks. Did you mean "${meant}"?`,
      ),
    );
  }
  for (const [, parameter] of frozen) parameter.requiresGrad = false;
}

export async function createModel(experiment: Experiment, device: Device): Promise<FlatModel> {
  const { task, settings, source } = experiment;
  const { xavier, pretrained, frozen } = settings.model;
  seedFor(settings.seed, "model");
  const module = await task.model();
  checkModule("the task's model", module);
  for (const [name, parameter] of xavier ? module.namedParameters() : []) {
    if (parameter.ndim > 1) nn.init.xavierNormal_(parameter);
    else if (name.includes("bias")) nn.init.zeros_(parameter);
  }
  if (pretrained) await loadPretrained(experiment, module, pretrained).catch(rejectAsInputError);
  if (frozen) {
    freeze(
      module,
      extrasOf(task)?.renameTensor(frozen) ?? frozen,
      source.locate(["model_config", "freeze_layer"]),
    );
  }
  return noGrad(() => new FlatModel(module.to(device)));
}
