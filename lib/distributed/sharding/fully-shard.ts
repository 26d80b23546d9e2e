import { readOptions } from "../../support/validation/options.js";
import { noGrad } from "../../torch/grad-mode.js";
import { forwardWrapperOf, setForwardWrapper } from "../../torch/nn/hooks.js";
import { ModuleList, ParameterList } from "../../torch/nn/layers/containers.js";
import { ModuleDict } from "../../torch/nn/layers/module-dict.js";
import { checkModule, type Module, parametersByKey } from "../../torch/nn/module.js";
import type { Parameter } from "../../torch/nn/parameter.js";
import { shards, withShards } from "../../torch/nn/shards.js";
import { releaseReplaced, type StateDict } from "../../torch/nn/state.js";
import type { Tensor } from "../../torch/tensor.js";
import { DistributedDataParallel } from "../data-parallel.js";
import { checkGroup, groupOrDefault } from "../group-option.js";
import { checkSameModel } from "../model-check.js";
import type { ProcessGroup } from "../process-group.js";
import { ShardedParameter } from "./parameter.js";
import { Unit } from "./unit.js";

export interface FullyShardOptions {
  /** The default is the group that `initProcessGroup()` made. */
  processGroup?: ProcessGroup;
}

export const shardOf = (tensor: Tensor): ShardedParameter | undefined =>
  shards.get(tensor) as ShardedParameter | undefined;

/**
 * Shares a module's parameters out over the ranks, and with them their gradients and the optimizer's state. Use it in
 * place of `DistributedDataParallel` for a model that is too large for one rank.
 *
 * The parameters are whole only while the module's `forward()` runs. Shard the blocks first, then the whole model,
 * and then make the optimizer. Every rank must make the same calls.
 *
 * @param module A block, or the whole model. It is changed in place and returned.
 * @param options The group to share it over.
 *
 * @example
 * for (const block of model.blocks) fullyShard(block);
 * fullyShard(model);
 * const optimizer = new optim.AdamW(model.parameters());
 */
export function fullyShard<Sharded extends Module>(
  module: Sharded,
  options: FullyShardOptions = {},
): Sharded {
  checkModule("the module", module);
  const group = groupOrDefault(
    "fullyShard()",
    readOptions("fullyShard()", options, { processGroup: checkGroup }).processGroup,
  );
  if (module.modules().some((each) => each instanceof DistributedDataParallel))
    throw new TypeError("fullyShard() takes the place of DistributedDataParallel. Give it the plain model.");
  if ([ModuleList, ModuleDict, ParameterList].some((Container) => module.constructor === Container))
    throw new TypeError(
      `A ${module.constructor.name} has no forward pass to gather for. Shard each module in it.`,
    );
  if (forwardWrapperOf(module)) throw new TypeError(`This ${module.constructor.name} is sharded already.`);

  const inner = module.namedModules().flatMap(([path, each]) => (forwardWrapperOf(each) ? `${path}.` : []));
  const isOwn = ([key]: [string, Tensor]) => !inner.some((path) => key.startsWith(path));
  const [parameters, buffers] = [parametersByKey(module).filter(isOwn), module.namedBuffers().filter(isOwn)];
  const fresh = parameters.filter(([, parameter]) => !shardOf(parameter));
  checkSameModel("fullyShard()", group, [...fresh, ...buffers]);
  for (const [key, parameter] of parameters) {
    if ((shardOf(parameter)?.group ?? group) !== group)
      throw new TypeError(`"${key}" is tied to a parameter that is sharded over another process group.`);
  }

  const members = new Map<Parameter, ShardedParameter>();
  for (const [, parameter] of parameters)
    members.set(parameter, shardOf(parameter) ?? new ShardedParameter(parameter, group));
  for (const [, buffer] of buffers) noGrad(() => group.broadcastSync(buffer.data, group.ranks[0]!));
  setForwardWrapper(module, new Unit(members, inner.length > 0).wrapper);
  releaseReplaced();
  return module;
}

/**
 * Gives every rank the whole state of a sharded model, with the plain model's keys. Every rank must call it, and must
 * have room for the whole model.
 *
 * @param model A model that was passed to `fullyShard()`.
 *
 * @example
 * const state = await fullStateDict(model);
 * if (getContext().rank === 0) await torch.saveSafetensors("model.safetensors", state);
 */
export async function fullStateDict(model: Module): Promise<StateDict> {
  checkModule("the model", model);
  const state = withShards(() => model.stateDict());
  const gathered = new Map<Parameter, Tensor>();
  for (const [key, parameter] of parametersByKey(model)) {
    const shard = shardOf(parameter);
    if (!shard || !(key in state)) continue;
    if (!gathered.has(parameter)) {
      const gathering = shard.gather();
      gathering.wait();
      gathered.set(parameter, gathering.whole);
    }
    state[key] = gathered.get(parameter)!;
  }
  return state;
}
