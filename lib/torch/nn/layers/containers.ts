import { checkInteger } from "../../../support/validation/arguments.js";
import { isRecord } from "../../../support/validation/records.js";
import { warnOnce } from "../../../support/validation/warnings.js";
import type { Tensor } from "../../tensor.js";
import { checkModule, Module } from "../module.js";
import { distinct, type Named } from "../names.js";
import { Parameter } from "../parameter.js";

/** Holds its items as fields, under exactly the keys that it was given. */
abstract class Container<Item extends Module | Parameter> extends Module {
  protected override keyOf(field: string): string {
    return field;
  }

  /** The keys in the order of their adding. Only set where JavaScript, which lists "2" before "a" and "10", differs. */
  declare private _keyOrder?: string[];

  /** Unlike `children()`, this lists an item twice if it was added twice. */
  protected named(): Named<Item>[] {
    const items = Object.entries(this).filter(
      ([, value]) => value instanceof Module || value instanceof Parameter,
    );
    const order = this._keyOrder;
    if (!order) return items;
    const place = ([key]: Named<Item>) => (order.includes(key) ? order.indexOf(key) : order.length);
    return items.sort((a, b) => place(a) - place(b));
  }

  override namedChildren(): Named<Module>[] {
    if (!this._keyOrder) return super.namedChildren();
    const inOrder = this.named().filter((item): item is Named<Item & Module> => item[1] instanceof Module);
    return distinct([...inOrder, ...super.namedChildren()]);
  }

  protected override _putField(name: string, value: Module | Tensor): string {
    const before = this.named().map(([key]) => key);
    const key = super._putField(name, value);
    if (!before.includes(key) && (this._keyOrder || this.named().at(-1)?.[0] !== key))
      this._keyOrder = [...before, key];
    return key;
  }

  get length(): number {
    return this.named().length;
  }

  forward(..._inputs: never[]): unknown {
    throw new TypeError(`A ${this.constructor.name} only holds its items. Use them in your own forward().`);
  }
}

abstract class List<Item extends Module | Parameter> extends Container<Item> {
  readonly [index: number]: Item;

  protected abstract store(key: string, item: Item): void;

  protected override _warnOfLostLayers(fields: Named<unknown>[], owned: Set<unknown>): void {
    super._warnOfLostLayers(fields, owned);
    const [index] = fields.find(([key]) => /^-\d+$/.test(key)) ?? [];
    if (index === undefined) return;
    warnOnce(
      `Assigning to [${index}] added an item to a ${this.constructor.name}, and replaced none. ` +
        `Assign to [list.length - ${index.slice(1)}].`,
    );
  }

  append(item: Item): this {
    let index = this.length;
    while (this[index] !== undefined) index++;
    this.store(String(index), item);
    return this;
  }

  extend(items: Iterable<Item>): this {
    for (const item of Array.from(items)) this.append(item);
    return this;
  }

  /** A negative index counts from the end. */
  at(index: number): Item {
    const items = [...this];
    checkInteger("the index", index, -items.length, items.length - 1);
    return items.at(index)!;
  }

  *[Symbol.iterator](): IterableIterator<Item> {
    for (const [, item] of this.named()) yield item;
  }
}

export class ModuleList<Item extends Module = Module> extends List<Item> {
  constructor(modules: Iterable<Item> = []) {
    super();
    this.extend(modules);
  }

  protected store(key: string, module: Item): void {
    this.addModule(key, module);
  }
}

export class ParameterList extends List<Parameter> {
  constructor(parameters: Iterable<Parameter> = []) {
    super();
    this.extend(parameters);
  }

  protected store(key: string, parameter: Parameter): void {
    this.registerParameter(key, parameter);
  }
}

type SequentialLayer<Value> = Module & { forward(input: Value): Value };

/** Runs its layers in turn. They are numbered, or named if they come as one object. */
export class Sequential<Value = Tensor> extends ModuleList<SequentialLayer<Value>> {
  constructor(
    ...layers: SequentialLayer<NoInfer<Value>>[] | [Record<string, SequentialLayer<NoInfer<Value>>>]
  ) {
    super();
    const named = layers.length === 1 && isRecord(layers[0]) ? layers[0] : layers;
    for (const [key, layer] of Object.entries(named)) {
      checkModule(`layer ${key} of Sequential`, layer);
      this.addModule(key, layer);
    }
  }

  override forward(input: Value): Value {
    let value = input;
    for (const [, layer] of this.named()) value = layer.forward(value);
    return value;
  }
}

export class ModuleDict<Item extends Module = Module> extends Container<Item> {
  constructor(modules: Record<string, Item> | Iterable<readonly [string, Item]> = {}) {
    super();
    for (const [key, module] of Symbol.iterator in modules ? modules : Object.entries(modules)) {
      this.set(key, module);
    }
  }

  get(key: string): Item {
    const found = this.named().find(([name]) => name === key);
    if (!found) throw new RangeError(`There is no module "${key}" among ${JSON.stringify(this.keys())}.`);
    return found[1];
  }

  set(key: string, module: Item): this {
    this.addModule(key, module);
    return this;
  }

  has(key: string): boolean {
    return this.keys().includes(key);
  }

  keys(): string[] {
    return this.named().map(([key]) => key);
  }

  values(): Item[] {
    return this.named().map(([, module]) => module);
  }

  items(): Named<Item>[] {
    return this.named();
  }
}
