import { inspect } from "node:util";
import { checkType, invalidArgument } from "../../support/validation/arguments.js";
import { warnOnce } from "../../support/validation/warnings.js";
import type { HookHandle } from "../autograd/tensor-hooks.js";
import type { Device, DType } from "../dtype.js";
import { empty } from "../generated/functions.js";
import type { ToOptions } from "../methods.js";
import { outsideScope } from "../scope.js";
import { flag, type Options, readSettings } from "../settings.js";
import { checkTensor, isTensor, type Tensor } from "../tensor.js";
import { warnIfGiven } from "../unsupported.js";
import { clearGradients, type ZeroGradArguments } from "./gradients.js";
import { addHook } from "./hooks.js";
import { distinct, join, type Named, snakeCase, valuesOf } from "./names.js";
import { Parameter, setData } from "./parameter.js";
import { printModule } from "./print.js";
import { isSurprisingShard, NOT_WHOLE, shards, withShards } from "./shards.js";
import {
  checkStateDict,
  type IncompatibleKeys,
  loadState,
  releaseReplaced,
  type StateDict,
} from "./state.js";
import { findInCollections } from "./unregistered.js";

/** The keys of the fields that are buffers, and whether each is saved. */
type Buffers = Record<string, boolean>;

/** What a module's `forward` takes and gives when its class is not known. */
// oxlint-disable-next-line typescript/no-explicit-any
export type Untyped = any;

const NO_OPTIONS = "recurse, prefix or any other option";
const RESERVED_FIELDS = ["training", "_buffers", "_hooks", "_keyOrder"];

const bufferSettings = { persistent: flag(true) };
const loadSettings = { strict: flag(true), assign: flag(false) };

/** Each path to a parameter. Unlike in `namedParameters()`, a tied one is there under all its names. */
export let parametersByKey: (module: Module) => Named<Parameter>[];

/**
 * A layer or a model. The parameters and modules that it holds in fields, alone or in arrays, are its own. A field
 * `posEmbedding` has the key `pos_embedding`, as it would in Python. Call a module through `forward()`.
 *
 * @example
 * class Net extends nn.Module {
 *   hidden = new nn.Linear(784, 256);
 *   head = new nn.Linear(256, 10);
 *
 *   forward(x: Tensor): Tensor {
 *     return this.head.forward(this.hidden.forward(x).relu());
 *   }
 * }
 */
export abstract class Module<Inputs extends unknown[] = Untyped[], Output = Untyped> {
  training = true;
  private readonly _buffers: Buffers = {};

  static {
    parametersByKey = (module) => module._collect(parametersAmong);
  }

  abstract forward(...inputs: Inputs): Output;

  /** A field's name in `stateDict()`. Override it to match a Python model that is not in snake case. */
  protected keyOf(field: string): string {
    return snakeCase(field);
  }

  /**
   * Sets a field to state that is saved and moved with the module, but not learnt.
   *
   * @param name The field's name, or its key in `stateDict()`.
   * @param tensor Its value.
   * @param options With `persistent: false`, it is moved but not saved.
   * @returns The buffer, so that a class can declare the field with it.
   *
   * @example
   * class Masked extends Block {
   *   mask = this.registerBuffer("mask", torch.ones([8, 8]).tril());
   * }
   */
  registerBuffer(name: string, tensor: Tensor, options?: Options<typeof bufferSettings>): Tensor {
    checkTensor("the buffer", tensor);
    const { persistent } = readSettings("registerBuffer()", bufferSettings, [options]);
    const buffer = outsideScope(() => tensor.detach());
    this._buffers[this._putField(name, buffer)] = persistent;
    return buffer;
  }

  registerParameter(name: string, parameter: Parameter): Parameter {
    if (!(parameter instanceof Parameter)) throw invalidArgument(`"${name}"`, "an nn.Parameter", parameter);
    this._putField(name, parameter);
    return parameter;
  }

  /** Adds a child, or replaces the one that has `name` as its field or as its key in `namedChildren()`. */
  addModule<Child extends Module>(name: string, module: Child): Child {
    checkModule(`"${name}"`, module);
    this._putField(name, module);
    return module;
  }

  /**
   * Calls `hook` before each `forward()`.
   *
   * @param hook Gets the module and its inputs. It may return new inputs: an array of all, or a value for the first.
   * @returns A handle, whose `remove()` takes the hook away.
   *
   * @example
   * model.registerForwardPreHook((module, [input]) => input.clamp(-3, 3));
   */
  registerForwardPreHook(hook: (module: this, inputs: Inputs) => unknown): HookHandle {
    return addHook(this, "pre", hook);
  }

  /**
   * Calls `hook` after each `forward()`.
   *
   * @param hook Gets the module, its inputs and its output. It may return a new output.
   * @returns A handle, whose `remove()` takes the hook away.
   *
   * @example
   * const handle = model.registerForwardHook((module, inputs, output) => {
   *   console.log(output.std().item());
   * });
   * handle.remove();
   */
  registerForwardHook(hook: (module: this, inputs: Inputs, output: Output) => unknown): HookHandle {
    return addHook(this, "post", hook);
  }

  namedChildren(): Named<Module>[] {
    return distinct(this._fields().filter((field): field is Named<Module> => field[1] instanceof Module));
  }

  /** This module, named "", and all those inside it. */
  namedModules(...none: []): Named<Module>[] {
    warnIfGiven("namedModules()", none.at(0), NO_OPTIONS);
    return distinct(this._tree());
  }

  /** A parameter that several modules share is listed once. */
  namedParameters(...none: []): Named<Parameter>[] {
    warnIfGiven("namedParameters()", none.at(0), NO_OPTIONS);
    return distinct(this._collect(parametersAmong));
  }

  namedBuffers(...none: []): Named<Tensor>[] {
    warnIfGiven("namedBuffers()", none.at(0), NO_OPTIONS);
    return distinct(this._collect(buffersAmong));
  }

  children(): Module[] {
    return valuesOf(this.namedChildren());
  }

  modules(): Module[] {
    return valuesOf(this.namedModules());
  }

  parameters(...none: []): Parameter[] {
    warnIfGiven("parameters()", none.at(0), NO_OPTIONS);
    return valuesOf(this.namedParameters());
  }

  buffers(...none: []): Tensor[] {
    warnIfGiven("buffers()", none.at(0), NO_OPTIONS);
    return valuesOf(this.namedBuffers());
  }

  /** The parameters and persistent buffers under PyTorch's keys. They share memory with the module. */
  stateDict(...none: []): StateDict {
    warnIfGiven("stateDict()", none.at(0), NO_OPTIONS);
    const saved = this._collect((fields, buffers) => [
      ...parametersAmong(fields),
      ...buffersAmong(fields, buffers).filter(([key]) => buffers[key]),
    ]);
    if (saved.some(([, tensor]) => isSurprisingShard(tensor)))
      warnOnce(`The stateDict() of a sharded model ${NOT_WHOLE}.`);
    return Object.fromEntries(saved.map(([key, tensor]) => [key, tensor.detach()]));
  }

  /**
   * Copies a saved state into the module. If the state does not fit, it throws and changes nothing.
   *
   * @param state Tensors under PyTorch's keys, as `stateDict()` gives them.
   * @param options `strict: false` allows missing and unexpected keys. With `assign`, the module takes the state's
   *   memory in place of a copy.
   *
   * @example
   * model.loadStateDict(await torch.loadSafetensors("llama/", { mmap: true }), { assign: true });
   */
  loadStateDict(state: StateDict, options?: Options<typeof loadSettings>): IncompatibleKeys {
    const { strict, assign } = readSettings("loadStateDict()", loadSettings, [options]);
    const holders = assign ? [...this.parameters(), ...this.buffers()] : undefined;
    const keys = loadState(
      this.constructor.name,
      withShards(() => this.stateDict()),
      this._ownRows(state),
      strict,
      holders,
    );
    if (!assign) return keys;
    for (const module of this.modules()) module._moved();
    releaseReplaced();
    return keys;
  }

  train(mode = true): this {
    checkType("the mode of train()", mode, "boolean");
    this.training = mode;
    for (const child of this.children()) child.train(mode);
    return this;
  }

  eval(): this {
    return this.train(false);
  }

  /** Calls `fn` on each module inside this one, and then on this one. */
  apply(fn: (module: Module) => void): this {
    for (const child of this.children()) child.apply(fn);
    fn(this);
    return this;
  }

  /** Moves the parameters and buffers in place. A dtype applies only to the floating-point ones. */
  to(...targets: (DType | Device | Tensor | ToOptions)[]): this {
    const probe = empty([0]).to(...targets);
    if (!probe.isFloatingPoint())
      throw invalidArgument("a module's dtype", "a floating-point one", probe.dtype);
    const move = (tensor: Tensor) =>
      tensor.detach().to(...targets, tensor.isFloatingPoint() ? {} : tensor.dtype);
    for (const tensor of [...this.parameters(), ...this.buffers()]) {
      const { grad } = tensor;
      setData(tensor, move(tensor));
      if (grad) tensor.grad = move(grad);
    }
    for (const module of this.modules()) module._moved();
    return this;
  }

  requiresGrad_(requiresGrad = true): this {
    for (const parameter of this.parameters()) parameter.requiresGrad = requiresGrad;
    return this;
  }

  zeroGrad(...args: ZeroGradArguments): void {
    clearGradients(this.parameters(), args);
  }

  toString(): string {
    return printModule(this);
  }

  [inspect.custom](): string {
    return this.toString();
  }

  /** Called when `to()` has moved the tensors. */
  protected _moved(): void {}

  /** Cuts the whole tensors in `state` down to the rows that this rank's sharded parameters hold. */
  private _ownRows(state: StateDict): StateDict {
    checkStateDict(state);
    const cuts = this._collect(parametersAmong).flatMap(([key, tensor]): Named<Tensor>[] => {
      const [shard, whole] = [shards.get(tensor), state[key]];
      return shard && whole?.shape.join() === shard.shape.join() ? [[key, shard.rowsOf(whole)]] : [];
    });
    return cuts.length > 0 ? { ...state, ...Object.fromEntries(cuts) } : state;
  }

  private _fields(): Named<unknown>[] {
    return Object.entries(this).flatMap(([field, value]) => withListExpanded(this.keyOf(field), value));
  }

  /** Each module with its path. One that is shared appears once for each path. */
  private _tree(path = "", enclosing: Module[] = []): Named<Module>[] {
    if (enclosing.includes(this)) {
      throw new TypeError(
        `The module holds itself at "${path}". Reach an enclosing module through a function.`,
      );
    }
    const below = this._fields().flatMap(([key, value]) =>
      value instanceof Module ? value._tree(join(path, key), [...enclosing, this]) : [],
    );
    return [[path, this], ...below];
  }

  private _collect<Value>(
    pick: (fields: Named<unknown>[], buffers: Buffers) => Named<Value>[],
  ): Named<Value>[] {
    const tree = this._tree().map(([path, module]) => ({ path, module, fields: module._fields() }));
    const owned = new Set<unknown>([this]);
    for (const { fields } of tree) for (const [, value] of fields) if (isLayer(value)) owned.add(value);
    return tree.flatMap(({ path, module, fields }) => {
      module._warnOfLostLayers(fields, owned);
      return pick(fields, module._buffers).map(([key, value]): Named<Value> => [join(path, key), value]);
    });
  }

  /** `owned` has the layers of the whole model, since a Map may be only an index of layers that are in fields too. */
  protected _warnOfLostLayers(fields: Named<unknown>[], owned: Set<unknown>): void {
    const owner = this.constructor.name;
    const byKey = new Map<string, unknown>();
    const isLost = (value: unknown) => isLayer(value) && !owned.has(value);
    for (const [key, value] of fields) {
      if (typeof value !== "object") continue;
      if (isLayer(value) || (isTensor(value) && Object.hasOwn(this._buffers, key))) {
        if ((byKey.get(key) ?? value) !== value) {
          warnOnce(
            `Two fields of ${owner} have the key "${key}" and different values, and only one is saved. Keep to ` +
              "one spelling, or replace the field by addModule(), registerParameter() or registerBuffer().",
          );
        }
        byKey.set(key, value);
        continue;
      }
      const [path, layer] = findInCollections(key, value, isLost) ?? [];
      if (path === undefined) continue;
      warnOnce(
        `${owner} holds a ${(layer as object).constructor.name} at ${path}, where it is not trained, saved or ` +
          "moved. Put it in a field, an nn.ModuleDict, an nn.ModuleList or an nn.ParameterList. " +
          "To leave it out on purpose, use a #private field.",
        `lost layer in ${owner} at ${key}`,
      );
    }
  }

  /** Puts `value` wherever `name` already stands for a field, or else in a new one. Returns its key. */
  protected _putField(name: string, value: Module | Tensor): string {
    checkType("the name", name, "string");
    const [, listName, index] = /^(.+)\.(0|[1-9]\d*)$/.exec(name) ?? [];
    const own = this as unknown as Record<string, unknown>;
    const list =
      listName && this._fieldsNamed(listName, isLayerList).map((field) => own[field] as unknown[])[0];
    if (list && isLayer(value) && Number(index) < list.length) {
      list[Number(index)] = value;
      return name;
    }
    const taken = name in Object.getPrototypeOf(this) || RESERVED_FIELDS.includes(name);
    if (taken || name === "" || name.includes("."))
      throw invalidArgument("the name", "free of dots, and not one that every module has", name);

    // A buffer "num_heads" must not overwrite a setting such as `numHeads = 8`.
    const isReplaceable = (old: unknown) => old == null || isLayer(old) || isTensor(old) || isLayerList(old);
    const fields = this._fieldsNamed(name, isReplaceable);
    for (const field of fields.length > 0 ? fields : [name]) {
      if (!Reflect.set(this, field, value))
        throw new TypeError(
          `"${name}" cannot be replaced, since it is read-only in this ${this.constructor.name}.`,
        );
    }
    return this.keyOf(fields[0] ?? name);
  }

  /** The fields that `name` stands for. `runningMean = this.registerBuffer("running_mean", t)` makes two. */
  private _fieldsNamed(name: string, holds: (value: unknown) => boolean): string[] {
    const fields = Object.entries(this).filter(([, value]) => holds(value));
    const withKey = (key: string) =>
      fields.map(([field]) => field).filter((field) => this.keyOf(field) === key);
    const byKey = withKey(name);
    return byKey.length > 0 ? byKey : withKey(this.keyOf(name));
  }
}

export function checkModule(parameter: string, value: unknown): asserts value is Module {
  if (!(value instanceof Module)) throw invalidArgument(parameter, "an nn.Module, made with new", value);
}

function isLayer(value: unknown): value is Module | Parameter {
  return value instanceof Module || value instanceof Parameter;
}

function isLayerList(value: unknown): value is unknown[] {
  return Array.isArray(value) && isLayer(value[0]);
}

/** An array of modules or parameters has the keys of a ModuleList. Arrays of data are left unread. */
function withListExpanded(key: string, value: unknown): Named<unknown>[] {
  return isLayerList(value) ? value.map((item, index) => [`${key}.${index}`, item]) : [[key, value]];
}

function parametersAmong(fields: Named<unknown>[]): Named<Parameter>[] {
  return fields.filter((field): field is Named<Parameter> => field[1] instanceof Parameter);
}

function buffersAmong(fields: Named<unknown>[], buffers: Buffers): Named<Tensor>[] {
  return fields.filter(
    (field): field is Named<Tensor> =>
      Object.hasOwn(buffers, field[0]) && isTensor(field[1]) && !isLayer(field[1]),
  );
}
