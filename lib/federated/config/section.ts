import { existsSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { invalidArgument } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import type { ConfigSource, Mapping } from "./source.js";

export interface Range {
  min?: number;
  /** A bound that the value must exceed. */
  above?: number;
  max?: number;
  /** A bound that the value must stay under. */
  below?: number;
}

/**
 * One section of a federated config, from which a task reads keys of its own. Each reading method gives `undefined`
 * for a key that is absent or null. For a bad value it throws, with the key and its line. A key that nobody reads
 * gets a warning.
 *
 * @example
 * const makeTask: TaskFactory = (config) => {
 *   const width = config.model.integer("width", { min: 1 }) ?? 784;
 *   return {
 *     model: () => new nn.Linear(width, 10),
 *     loss: (model, [x, y]) => nn.functional.crossEntropy(model.forward(x), y),
 *   };
 * };
 */
export interface ConfigSection {
  number(key: string, range?: Range): number | undefined;
  integer(key: string, range?: Range): number | undefined;
  boolean(key: string): boolean | undefined;
  string(key: string): string | undefined;
  /** Case does not matter. */
  choice<const Choice extends string>(key: string, choices: readonly Choice[]): Choice | undefined;
  /** A file or folder under `dataPath`. It must exist, and is sent to a cluster unless the path is absolute. */
  path(key: string): string | undefined;
  /** The section that is nested under `key`. */
  section(key: string): ConfigSection;
  /** Throws. For a key that has no default: `section.integer("width") ?? section.missing("width")`. */
  missing(key: string): never;
  /** Throws `problem`, which follows the key's name in the message. */
  fail(key: string, problem: string): never;
  /** As `fail`, but gives a warning and goes on. */
  warn(key: string, problem: string): void;
}

/** What all the sections of one config share. */
export class ConfigContext {
  readonly warnings: string[] = [];
  /** The files that the ranks will need. */
  readonly files = new Set<string>();

  constructor(
    readonly source: ConfigSource,
    readonly dataPath: string,
  ) {}

  underDataPath(path: string): string {
    // FLUTE's configs are written on Windows too.
    return isAbsolute(path) ? path : join(this.dataPath, path.replaceAll("\\", "/"));
  }

  findFile(path: string): string | undefined {
    const found = this.underDataPath(path);
    if (!existsSync(found)) return undefined;
    // An absolute path means the same place on every host.
    if (!isAbsolute(found)) this.files.add(found);
    return found;
  }
}

function inRange(value: unknown, range: Range): boolean {
  const { min = -Infinity, above = -Infinity, max = Infinity, below = Infinity } = range;
  return typeof value === "number" && value >= min && value > above && value <= max && value < below;
}

function describeRange(kind: string, { min, above, max, below }: Range): string {
  const bounds = [
    min !== undefined && `of at least ${min}`,
    above !== undefined && `above ${above}`,
    max !== undefined && `at most ${max}`,
    below !== undefined && `below ${below}`,
  ];
  return `${kind} ${bounds.filter(Boolean).join(" and ")}`.trim();
}

export class Section implements ConfigSection {
  /** Every key that has been asked for, present or not. */
  readonly asked = new Set<string>();
  readonly children = new Map<string, Section>();

  constructor(
    private readonly context: ConfigContext,
    private readonly values: Mapping = context.source.values,
    readonly keys: readonly string[] = [],
  ) {}

  number(key: string, range: Range = {}): number | undefined {
    return this.read(key, describeRange("a number", range), (value) => inRange(value, range));
  }

  integer(key: string, range: Range = {}): number | undefined {
    const isValid = (value: unknown) => Number.isSafeInteger(value) && inRange(value, range);
    return this.read(key, describeRange("an integer", range), isValid);
  }

  numbers(key: string, range: Range): number[] | undefined {
    const isValid = (value: unknown) => Array.isArray(value) && value.every((item) => inRange(item, range));
    return this.read(key, describeRange("a list of numbers", range), isValid);
  }

  boolean(key: string): boolean | undefined {
    return this.read(key, "true or false", (value) => typeof value === "boolean");
  }

  string(key: string): string | undefined {
    return this.read(key, "a string", (value) => typeof value === "string");
  }

  choice<const Choice extends string>(key: string, choices: readonly Choice[]): Choice | undefined {
    const match = (value: unknown) =>
      choices.find((choice) => typeof value === "string" && choice.toLowerCase() === value.toLowerCase());
    return match(this.read(key, `one of ${choices.join(", ")}`, (value) => match(value) !== undefined));
  }

  path(key: string): string | undefined {
    const path = this.string(key);
    if (!path) return undefined;
    const where = resolve(this.context.underDataPath(path));
    return this.context.findFile(path) ?? this.fail(key, `names ${where}, which does not exist.`);
  }

  section(key: string): Section {
    if (!this.children.has(key)) {
      const values = this.read<Mapping>(key, "a mapping", isRecord) ?? {};
      this.children.set(key, new Section(this.context, values, [...this.keys, key]));
    }
    return this.children.get(key)!;
  }

  /** The value as it was written, null included. */
  raw(key: string): unknown {
    this.asked.add(key);
    return Object.hasOwn(this.values, key) ? this.values[key] : undefined;
  }

  read<Value>(key: string, expected: string, isValid: (value: unknown) => boolean): Value | undefined {
    const value = this.raw(key) ?? undefined;
    if (value === undefined || isValid(value)) return value as Value | undefined;
    throw new TypeError(`${this.locate(key)}: ${invalidArgument(this.nameOf(key), expected, value).message}`);
  }

  /** Refuses a setting that would change the result, unless it is switched off. */
  refuse(key: string, feature: string): void {
    if (this.raw(key)) this.fail(key, `asks for ${feature}, which is not supported. Remove it.`);
  }

  missing(key: string): never {
    return this.fail(key, "is required.");
  }

  fail(key: string, problem: string): never {
    throw new TypeError(`${this.locate(key)}: ${this.nameOf(key)} ${problem}`);
  }

  warn(key: string, problem: string): void {
    this.context.warnings.push(`${this.locate(key)}: ${this.nameOf(key)} ${problem}`);
  }

  /** The keys that have a value which nobody has asked for. */
  unread(): string[] {
    return Object.keys(this.values).filter((key) => !this.asked.has(key) && this.values[key] !== null);
  }

  locate(key: string): string {
    return this.context.source.locate([...this.keys, key]);
  }

  private nameOf(key: string): string {
    return [...this.keys, key].join(".");
  }
}
