import { readSettings, type Settings, type Values } from "../../settings.js";
import { Module } from "../module.js";

/** A layer that only remembers the options for its function. */
export abstract class Stateless<S extends Settings> extends Module {
  readonly options: Values<S>;

  constructor(settings: S, args: unknown[]) {
    super();
    this.options = readSettings(new.target.name, settings, args);
  }
}
