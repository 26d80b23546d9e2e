import { type Document, isMap, isScalar, LineCounter, parseDocument, stringify } from "yaml";
import { invalidArgument } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";

export type Mapping = Record<string, unknown>;

const MAX_LENGTH = 2 ** 20;

/** A config as it was written. It is plain data, so each rank can read it as the driver did. */
export interface ConfigText {
  /** The file, if it came from one. */
  file?: string;
  text: string;
  /** Values that replace the text's, by dotted key. */
  overrides: Mapping;
}

/** Copies the mappings on the way, since YAML's aliases share them. */
function withValue(mapping: unknown, [key, ...rest]: string[], value: unknown): Mapping {
  const fields = isRecord(mapping) ? mapping : {};
  return { ...fields, [key!]: rest.length === 0 ? value : withValue(fields[key!], rest, value) };
}

/** A config's values, and where each one was written. */
export class ConfigSource {
  readonly values: Mapping;
  readonly #written: ConfigText;
  readonly #lines = new LineCounter();
  readonly #root: unknown;

  constructor(written: ConfigText) {
    this.#written = written;
    if (written.text.length > MAX_LENGTH)
      throw new RangeError(`${this.#at()} is over a config's limit of 1 MiB.`);
    // FLUTE reads YAML 1.1, in which `yes` and `off` are booleans.
    const document = parseDocument(written.text, {
      version: "1.1",
      stringKeys: true,
      lineCounter: this.#lines,
      prettyErrors: false,
    });
    const [error] = document.errors;
    if (error) throw new SyntaxError(`${this.#at(error.pos[0])}: This is not valid YAML. ${error.message}.`);
    this.#root = document.contents;

    const values = this.#plainValues(document);
    if (!isRecord(values)) {
      throw invalidArgument(this.#at(), "a mapping of sections, such as server_config", values);
    }
    this.values = Object.entries(written.overrides).reduce(
      (all, [key, value]) => withValue(all, key.split("."), value),
      values,
    );
  }

  /** `file:line` of a key, or of the nearest section around it if the key is absent. */
  locate(path: readonly string[]): string {
    const dotted = `${path.join(".")}.`;
    if (Object.keys(this.#written.overrides).some((key) => dotted.startsWith(`${key}.`))) return "overrides";
    let [node, offset]: [unknown, number | undefined] = [this.#root, undefined];
    for (const name of path) {
      const pair = isMap(node) && node.items.find(({ key }) => isScalar(key) && key.value === name);
      if (!pair || !isScalar(pair.key)) break;
      [node, offset] = [pair.value, pair.key.range?.[0]];
    }
    return this.#at(offset);
  }

  /** The config with its overrides, as YAML. */
  toString(): string {
    const { text, overrides } = this.#written;
    return Object.keys(overrides).length === 0 ? text : toYaml(this.values);
  }

  #plainValues(document: Document): unknown {
    try {
      const values: unknown = document.toJS();
      // Throws if an alias stands inside its own anchor.
      JSON.stringify(values);
      return values;
    } catch (cause) {
      const [reason] = (cause as Error).message.split("\n");
      throw new SyntaxError(`${this.#at()}: Its aliases cannot be expanded. ${reason}.`, { cause });
    }
  }

  #at(offset?: number): string {
    const { file } = this.#written;
    if (file === undefined) return "config";
    return offset === undefined ? file : `${file}:${this.#lines.linePos(offset).line}`;
  }
}

export function toYaml(values: Mapping): string {
  return stringify(values, { version: "1.1" });
}
