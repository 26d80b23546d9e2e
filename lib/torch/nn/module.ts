import { inspect } from "node:util";
import { checkType, invalidArgument } from "../../support/validation/arguments.js";
import type { Device, DType } from "../dtype.js";
import { empty } from "../generated/functions.js";
import type { ToOptions } from "../methods.js";
import { outsideScope } from "../scope.js";
import { flag, type Options, readSettings } from "../settings.js";
import { checkTensor, isTensor, type Tensor } from "../tensor.js";
import { clearGradients, type ZeroGradArguments } from "./gradients.js";
import { distinct, join, type Named, snakeCase, valuesOf } from "./names.js";
import { Parameter, setData } from "./parameter.js";
import { printModule } from "./print.js";
import { type IncompatibleKeys, loadState, type StateDict } from "./state.js";

/** The keys of the fields that are buffers, and whether each is saved. */
type Buffers = Record<string, boolean>;

/** What a module's `forward` takes and gives when its class is not known. */
// oxlint-disable-next-line typescript/no-explicit-any
export type Untyped = any;

const bufferSettings = { persistent: flag(true) };
const loadSettings = { strict: flag(true) };

/**
 * A layer or a model. The parameters and modules that it holds in fields, alone or in arrays, are its own.
 * A field `posEmbedding` has the key `pos_embedding`, as it would in Python.
 */
export abstract class Module<Inputs extends unknown[] = Untyped[], Output = Untyped> {
  training = true;
  private readonly _buffers: Buffers = {};

  abstract forward(...inputs: Inputs): Output;

  /** A field's name in `stateDict()`. Override it to match a Python model that is not in snake case. */
  protected keyOf(field: string): string {
    return snakeCase(field);
  }

  /** Sets the field `name` to state that is saved and moved with the module, but not learnt. Returns it. */
  registerBuffer(name: string, tensor: Tensor, options?: Options<typeof bufferSettings>): Tensor {
    checkTensor("the buffer", tensor);
    const { persistent } = readSettings("registerBuffer()", bufferSettings, [options]);
    const buffer = setField(
      this,
      name,
      outsideScope(() => tensor.detach()),
    );
    this._buffers[this.keyOf(name)] = persistent;
    return buffer;
  }

  registerParameter(name: string, parameter: Parameter): Parameter {
    if (!(parameter instanceof Parameter)) throw invalidArgument(`"${name}"`, "an nn.Parameter", parameter);
    return setField(this, name, parameter);
  }

  addModule<Child extends Module>(name: string, module: Child): Child {
    checkModule(`"${name}"`, module);
    return setField(this, name, module);
  }

  namedChildren(): Named<Module>[] {
    return distinct(this._fields().filter((field): field is Named<Module> => field[1] instanceof Module));
  }

  /** This module, named "", and all those inside it. */
  namedModules(): Named<Module>[] {
    return distinct(this._tree());
  }

  /** A parameter that several modules share is listed once. */
  namedParameters(): Named<Parameter>[] {
    return distinct(this._collect(parametersAmong));
  }

  namedBuffers(): Named<Tensor>[] {
    return distinct(this._collect(buffersAmong));
  }

  children(): Module[] {
    return valuesOf(this.namedChildren());
  }

  modules(): Module[] {
    return valuesOf(this.namedModules());
  }

  parameters(): Parameter[] {
    return valuesOf(this.namedParameters());
  }

  buffers(): Tensor[] {
    return valuesOf(this.namedBuffers());
  }

  /** The parameters and persistent buffers under PyTorch's keys. They share memory with the module. */
  stateDict(): StateDict {
    const saved = this._collect((fields, buffers) => [
      ...parametersAmong(fields),
      ...buffersAmong(fields, buffers).filter(([key]) => buffers[key]),
    ]);
    return Object.fromEntries(saved.map(([key, tensor]) => [key, tensor.detach()]));
  }

  /** Copies `state` into the module, or throws and changes nothing. */
  loadStateDict(state: StateDict, options?: Options<typeof loadSettings>): IncompatibleKeys {
    const { strict } = readSettings("loadStateDict()", loadSettings, [options]);
    return loadState(this.constructor.name, this.stateDict(), state, strict);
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

  private _fields(): Named<unknown>[] {
    return Object.entries(this).flatMap(([field, value]) => spread(this.keyOf(field), value));
  }

  /** Every path to every module. */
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
    return this._tree().flatMap(([path, module]) =>
      pick(module._fields(), module._buffers).map(([key, value]): Named<Value> => [join(path, key), value]),
    );
  }
}

export function checkModule(parameter: string, value: unknown): asserts value is Module {
  if (!(value instanceof Module)) throw invalidArgument(parameter, "an nn.Module, made with new", value);
}

function setField<Value>(module: Module, name: string, value: Value): Value {
  checkType("the name", name, "string");
  const taken = name in Object.getPrototypeOf(module) || name === "training" || name === "_buffers";
  if (taken || name === "" || name.includes(".")) {
    throw invalidArgument("the name", "free of dots, and not one that every module has", name);
  }
  Object.assign(module, { [name]: value });
  return value;
}

/** An array of modules or parameters has the keys of a ModuleList. Arrays of data are left unread. */
function spread(key: string, value: unknown): Named<unknown>[] {
  const isList = Array.isArray(value) && (value[0] instanceof Module || value[0] instanceof Parameter);
  return isList ? value.map((item, index) => [`${key}.${index}`, item]) : [[key, value]];
}

function parametersAmong(fields: Named<unknown>[]): Named<Parameter>[] {
  return fields.filter((field): field is Named<Parameter> => field[1] instanceof Parameter);
}

function buffersAmong(fields: Named<unknown>[], buffers: Buffers): Named<Tensor>[] {
  return fields.filter(
    (field): field is Named<Tensor> => Object.hasOwn(buffers, field[0]) && isTensor(field[1]),
  );
}
