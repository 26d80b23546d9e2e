// What DistributedDataParallel does to gradients. native/distributed/gradient_averager.hpp is the other half, and
// explains what happens when a wrapper is dropped.

import { addon } from "../addon/addon.js";
import type { AveragerOptions, NativeAverager } from "../addon/distributed-api.js";
import type { Handle } from "../addon/tensor-api.js";
import { warnOnce } from "../support/validation/warnings.js";
import { collectAll, makeRoomForObject } from "../torch/memory.js";
import { mapTensors } from "../torch/map-tensors.js";
import type { Module } from "../torch/nn/module.js";
import { handleOf, internal, isDisposed, setBeforeBackward, Tensor } from "../torch/tensor.js";
import { nativeGroupOf, type ProcessGroup } from "./process-group.js";

const mostNamesListed = 20;

/** A wrapper that has been dropped must not average the bare model's gradients, however long ago V8 last collected. */
function stopDroppedAveragers(root: Handle): void {
  if (!addon.stopDroppedAveragers(root)) return;
  collectAll();
  if (!addon.stopDroppedAveragers(root)) return;
  warnOnce(
    "backward() is averaging gradients over the ranks, though its loss did not come through the forward() of " +
      "DistributedDataParallel: an earlier forward() still awaited a backward pass. To keep the gradients on this " +
      "rank, make that earlier pass inside torch.noGrad(), or dispose() the wrapper. To average them, compute the " +
      "loss through the wrapper, which is also faster.",
  );
}

export class GradientAverager {
  readonly #group: ProcessGroup;
  readonly #options: AveragerOptions;
  #native: NativeAverager | undefined;
  /** Of the parameters that are averaged, in c10d's order. */
  #names: string[] = [];

  constructor(group: ProcessGroup, options: AveragerOptions) {
    this.#group = group;
    this.#options = options;
  }

  /** Hooks into the module's parameters, unless it has already. Gives false if none requires a gradient. */
  start(module: Module): boolean {
    if (this.#native) return true;
    const learnt = module.namedParameters().filter(([, { requiresGrad }]) => requiresGrad);
    if (learnt.length === 0) return false;
    makeRoomForObject();
    this.#names = learnt.map(([name]) => name);
    const handles = learnt.map(([, parameter]) => handleOf(parameter));
    this.#native = addon.createAverager(nativeGroupOf(this.#group), handles, this.#names, this.#options);
    setBeforeBackward(stopDroppedAveragers);
    return true;
  }

  stop(): void {
    if (this.#native) addon.stopAverager(this.#native);
  }

  beginForward(willAverage: boolean): void {
    try {
      addon.beginForward(this.#native!, willAverage);
    } catch (error) {
      throw this.#unusedParametersError((error as Error).message) ?? error;
    }
  }

  shadowBackward(): void {
    addon.shadowBackward(this.#native!);
  }

  /** Gives what the wrapper must return in place of `output`. */
  endForward<Output>(output: Output, willAverage: boolean): Output {
    const found = new Set<Tensor>();
    mapTensors(output, (tensor) => {
      if (!isDisposed(tensor) && tensor.requiresGrad) found.add(tensor);
      return tensor;
    });
    const tensors = [...found];
    const joined = addon.endForward(this.#native!, tensors.map(handleOf), willAverage);
    if (joined.length === 0) return output;
    const replacements = new Map(
      tensors.map((tensor, index) => [tensor, new Tensor(internal, joined[index]!)]),
    );
    return mapTensors(output, (tensor) => replacements.get(tensor) ?? tensor) as Output;
  }

  /** c10d gives the parameters as indices, with advice that applies only to Python. */
  #unusedParametersError(message: string): Error | undefined {
    const indices = /Parameter indices which did not receive grad for rank \d+: ([\d ]*)/.exec(message)?.[1];
    if (indices === undefined) return undefined;
    const names = (indices.match(/\d+/g) ?? []).map((index) => this.#names[Number(index)]);
    const more = names.length > mostNamesListed ? ", and more" : "";
    const fix = this.#options.findUnusedParameters
      ? "findUnusedParameters allows this only for parameters that the output of forward() does not depend on. " +
        "Compute the loss from the tensors that forward() returns, alone or in arrays, Maps and objects."
      : "If the model is meant to leave them out, pass { findUnusedParameters: true } to DistributedDataParallel, " +
        "or call requiresGrad_(false) on them before you wrap it.";
    return new Error(
      `The last backward pass on rank ${this.#group.ranks[this.#group.rank]} gave no gradient to ` +
        `${names.slice(0, mostNamesListed).join(", ")}${more}, so the gradients were never averaged. ${fix}`,
    );
  }
}
