// A class cannot take its fields' types from its argument, so ModuleDict is exported under a type that does.

import type { Module } from "../module.js";
import { ModuleDict as Dict } from "./containers.js";

type Layers<Items, Key extends keyof Items> = [Key] extends [never] ? Module : Extract<Items[Key], Module>;

/** Each of the first keys keeps its own layer's type, in `get()` and as a field. */
export type ModuleDictOf<Items, Key extends keyof Items = keyof Items> = {
  get<Name extends Key>(key: Name): Items[Name];
} & ModuleDict<Layers<Items, Key>> &
  Items;

export interface ModuleDictConstructor {
  // With two type parameters, this form stays out of `new ModuleDict<Linear>()` and `extends ModuleDict`.
  new <Items extends Record<string, Module>, Key extends keyof Items>(
    modules: Items,
  ): ModuleDictOf<Items, Key>;
  new <Item extends Module = Module>(
    modules?: Record<string, Item> | Iterable<readonly [string, Item]>,
  ): ModuleDict<Item>;
  readonly prototype: ModuleDict;
}

export interface ModuleDict<Item extends Module = Module> extends Dict<Item> {}
export const ModuleDict = Dict as ModuleDictConstructor;
