import { checkType, invalidArgument } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { warnOnce } from "../../support/validation/warnings.js";
import { zeros } from "../generated/functions.js";
import { enableGrad } from "../grad-mode.js";
import { clearGradients, withGradients, type ZeroGradArguments } from "../nn/gradients.js";
import type { Untyped } from "../nn/module.js";
import { snakeCase } from "../nn/names.js";
import { setData } from "../nn/parameter.js";
import { shards } from "../nn/shards.js";
import type { StateDict } from "../nn/state.js";
import { outsideScope } from "../scope.js";
import { readSettings, type Settings } from "../settings.js";
import { checkTensor, isTensor, type Tensor } from "../tensor.js";
import { checkExtraKey } from "./groups.js";
import { flatten, isPythonState, type PythonState } from "./python-state.js";
import { checkVersion, stateMismatch, readFields, saveFields, versioned } from "./saved.js";

/** A group's other keys, such as a factor for its rate, are kept for the caller. */
type Extras = Record<string, Untyped>;

/** Parameters with options of their own. */
export type GroupSpec<Options> = Partial<Options> & {
  params: Tensor | Iterable<Tensor>;
  name?: string;
} & Extras;
export type Params<Options> = Iterable<Tensor> | Iterable<GroupSpec<Options>>;

/** `initialLr` is the rate before any scheduler changed it. */
export type ParamGroup<Options> = Options & { params: Tensor[]; name?: string; initialLr?: number } & Extras;

/**
 * The base of all optimizers. To write your own, define `update`.
 *
 * @param params The parameters to train, or groups of them with options of their own.
 * @param defaults The options of a group that has none of its own.
 *
 * @example
 * class SignSGD extends optim.Optimizer {
 *   protected update(params: Tensor[], grads: Tensor[], { lr }: { lr: number }): void {
 *     params.forEach((param, i) => param.sub_(grads[i]!.sign(), { alpha: lr }));
 *   }
 * }
 * new SignSGD(model.parameters(), { lr: 0.01 });
 */
export abstract class Optimizer<Options extends { lr: number } = { lr: number }> {
  readonly defaults: Options;
  readonly paramGroups: ParamGroup<Options>[] = [];
  /** Each parameter's state, such as its momentum, under PyTorch's names. */
  readonly state = new Map<Tensor, Record<string, Tensor>>();

  constructor(params: Params<Options>, defaults: Options) {
    if (isTensor(params) || typeof params?.[Symbol.iterator] !== "function") {
      throw invalidArgument("params", "an array of tensors or of groups, such as model.parameters()", params);
    }
    const items: unknown[] = [...params];
    if (items.length === 0) throw new RangeError(`${new.target.name} received no parameters to optimize.`);
    this.defaults = defaults;
    const groups = isRecord(items[0]) ? items : [{ params: items }];
    for (const group of groups) this.addParamGroup(group as GroupSpec<Options>);
  }

  /** Changes `params` in place, given their `grads`. They share a group, a device and a dtype, and are contiguous. */
  protected abstract update(params: Tensor[], grads: Tensor[], group: ParamGroup<Options>): void;

  /** How a group's options are checked. */
  protected get settings(): Settings {
    return Object.fromEntries(
      Object.keys(this.defaults).map((name) => [name, { fallback: null, check() {} }]),
    );
  }

  addParamGroup(group: GroupSpec<Options>): void {
    if (!isRecord(group) || !group.params) throw invalidArgument("a group", "{ params, ...options }", group);
    const { params: given, name, ...overrides } = group;
    if (name !== undefined) checkType("a group's name", name, "string");
    const [owner, settings] = [this.constructor.name, this.settings];
    const [chosen, extras]: [Extras, Extras] = [{ ...this.defaults }, {}];
    for (const [key, value] of Object.entries(overrides))
      (Object.hasOwn(settings, key) ? chosen : extras)[key] = value;
    for (const key of Object.keys(extras)) checkExtraKey(owner, key, Object.keys(settings));
    const options = { ...readSettings(owner, settings, [chosen]), ...extras };
    const params = isTensor(given) ? [given] : [...given];
    const seen = new Set(this.allParams());
    for (const param of params) {
      checkTensor("each parameter", param);
      if (!param.isLeaf)
        throw new TypeError("Only a leaf tensor can be optimized. Call detach() on it first.");
      if (seen.has(param)) throw new TypeError("A parameter was given to the optimizer twice.");
      seen.add(param);
    }
    const kinds = new Set(
      [...seen].filter(({ requiresGrad }) => requiresGrad).map((param) => shards.has(param)),
    );
    if (kinds.size > 1)
      warnOnce(
        "Only some of the optimizer's parameters are sharded, and fullyShard() averages the gradients of only those. " +
          "Call it on the whole model too, before you make the optimizer.",
      );
    this.paramGroups.push({ ...(options as Options), params, ...(name === undefined ? {} : { name }) });
  }

  zeroGrad(...args: ZeroGradArguments): void {
    for (const { params } of this.paramGroups) clearGradients(params, args);
  }

  /** Updates each parameter that has a gradient. `closure`, if given, computes the loss and its gradients first. */
  step(): void;
  step<Loss>(closure: () => Loss): Loss;
  step<Loss>(closure?: () => Loss): Loss | undefined {
    const loss = closure && enableGrad(closure);
    for (const group of this.paramGroups) {
      withGradients(group.params, (grads, params) => {
        const kinds = params.map(({ device, dtype }) => `${device} ${dtype}`);
        for (const kind of new Set(kinds)) {
          const ofKind = (_: Tensor, index: number) => kinds[index] === kind;
          this.updateDense(params.filter(ofKind), grads.filter(ofKind), group);
        }
      });
    }
    return loss;
  }

  /** `state.0.exp_avg`, `param_groups.0.lr` and so on. The `state` tensors share memory with the optimizer. */
  stateDict(): StateDict {
    const state = versioned({});
    for (const [index, group] of this.paramGroups.entries()) {
      Object.assign(state, saveFields(`param_groups.${index}.`, { ...group, size: group.params.length }));
    }
    for (const [index, param] of this.allParams().entries()) {
      for (const [name, value] of Object.entries(this.state.get(param) ?? {})) {
        state[`state.${index}.${name}`] = value.detach();
      }
    }
    return state;
  }

  /** Takes a copy of a state, ours or Python's, options included, or throws and changes nothing. */
  loadStateDict(given: StateDict | PythonState): void {
    const state = isPythonState(given) ? flatten(this.constructor.name, given) : given;
    checkVersion(this.constructor.name, state);
    const groups = this.readGroups(state);
    const remembered = outsideScope(() => this.readState(state));
    for (const [index, group] of this.paramGroups.entries()) Object.assign(group, groups[index]);
    this.state.clear();
    for (const [param, values] of remembered) this.state.set(param, values);
  }

  /** Each parameter's tensor `name`, which starts full of `initial`. `step` is a scalar; any other has its parameter's shape. */
  protected stateOf(params: Tensor[], name: string, initial = 0): Tensor[] {
    return params.map((param) => {
      let values = this.state.get(param);
      if (!values) this.state.set(param, (values = {}));
      return (values[name] ??= outsideScope(() => emptyState(param, name).fill_(initial)));
    });
  }

  private allParams(): Tensor[] {
    return this.paramGroups.flatMap(({ params }) => params);
  }

  /** Fused kernels walk raw memory, and would misread a transposed or expanded tensor. */
  private updateDense(params: Tensor[], grads: Tensor[], group: ParamGroup<Options>): void {
    for (const param of params) {
      if (!param.isContiguous()) setData(param, param.contiguous());
    }
    const dense = grads.map((grad) => (grad.isContiguous() ? grad : grad.contiguous()));
    this.update(params, dense, group);
  }

  private readGroups(state: StateDict): object[] {
    const owner = this.constructor.name;
    const sizes = Object.keys(state).filter((key) => /^param_groups\.\d+\.size$/.test(key));
    const saved = sizes.map((_, index) => state[`param_groups.${index}.size`]?.item()).join(", ");
    const own = this.paramGroups.map(({ params }) => params.length).join(", ");
    if (saved !== own) throw stateMismatch(owner, `Its groups hold [${saved}] parameters, not [${own}].`);

    return this.paramGroups.map((group, index) => {
      const prefix = `param_groups.${index}.`;
      const initialLr = state[`${prefix}initial_lr`]?.item();
      // An extra key may be newer than the state.
      const held = Object.entries(group).filter(
        ([key]) => key !== "size" && prefix + snakeCase(key) in state,
      );
      const fields = { ...Object.fromEntries(held), ...this.defaults };
      return { ...readFields(owner, prefix, fields, state), initialLr };
    });
  }

  private readState(state: StateDict): Map<Tensor, Record<string, Tensor>> {
    const params = this.allParams();
    const remembered = new Map<Tensor, Record<string, Tensor>>();
    for (const [key, saved] of Object.entries(state)) {
      const [, index, name] = /^state\.(\d+)\.(.+)$/.exec(key) ?? [];
      if (name === undefined) continue;
      const param = params[Number(index)];
      const value = param && emptyState(param, name);
      if (!param || value?.shape.join() !== saved.shape.join()) {
        throw stateMismatch(
          this.constructor.name,
          `"${key}" has shape [${saved.shape.join(", ")}], unlike its parameter.`,
        );
      }
      remembered.set(param, { ...remembered.get(param), [name]: value.copy_(saved.detach()) });
    }
    return remembered;
  }
}

function emptyState({ shape, dtype, device }: Tensor, name: string): Tensor {
  return name === "step" ? zeros([], { device }) : zeros(shape, { dtype, device });
}
