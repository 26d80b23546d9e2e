import { codecNamed, providerOf } from "../codecs.js";
import {
  type CodeNode,
  type Contents,
  ERROR_TYPES,
  type Graph,
  type GraphNode,
  isNodeRef,
  type Encoded,
  type ViewNode,
} from "../format.js";
import { damaged, type ParsedPayload } from "./parse.js";

/** Builds the nodes that are code. A reader without one builds data alone. */
export interface CodeBuilder {
  build(node: CodeNode, reader: GraphReader): unknown;
}

/** Our modules that have to be loaded before the graph's codecs are all known. */
export function missingProviders(graph: Graph): Set<string> {
  const providers = new Set<string>();
  for (const node of graph.nodes) {
    if (node.kind !== "codec" || codecNamed(node.codec)) continue;
    const provider = providerOf(node.codec);
    if (provider !== undefined) providers.add(provider);
  }
  return providers;
}

/** Makes each value empty when it is first needed, and fills it later, which lets values refer to each other. */
export class GraphReader {
  readonly #payload: ParsedPayload;
  readonly #code: CodeBuilder | undefined;
  readonly #values: unknown[];
  readonly #fillers: (() => void)[] = [];

  constructor(payload: ParsedPayload, code?: CodeBuilder) {
    this.#payload = payload;
    this.#code = code;
    this.#values = Array.from({ length: payload.graph.nodes.length });
  }

  read(): Record<string, unknown> {
    const roots = Object.fromEntries(
      this.#payload.graph.roots.map(([name, encoded]) => [name, this.get(encoded)]),
    );
    for (let fill; (fill = this.#fillers.pop());) fill();
    return roots;
  }

  readonly get = (encoded: Encoded): unknown => {
    if (!isNodeRef(encoded)) return encoded;
    const node = this.#payload.graph.nodes[encoded.node];
    if (node === undefined) throw damaged("it refers to a value that it does not hold");
    return (this.#values[encoded.node] ??= this.#create(node));
  };

  later(fill: () => void): void {
    this.#fillers.push(fill);
  }

  fill(target: object, { prototype, properties = [], inextensible }: Contents): void {
    if (prototype !== undefined) Object.setPrototypeOf(target, this.get(prototype) as object | null);
    for (const [key, value, special] of properties) {
      const descriptor: PropertyDescriptor = special
        ? { enumerable: special.enumerable, configurable: special.configurable }
        : { enumerable: true, configurable: true };
      if (special && special.writable === undefined) {
        Object.assign(descriptor, { get: this.get(special.get), set: this.get(special.set) });
      } else {
        descriptor.value = this.get(value);
        descriptor.writable = special?.writable ?? true;
      }
      Object.defineProperty(target, this.get(key) as PropertyKey, descriptor);
    }
    if (inextensible) Object.preventExtensions(target);
  }

  #filled<Value extends object>(value: Value, contents: Contents, addItems?: (value: Value) => void): Value {
    this.later(() => {
      addItems?.(value);
      this.fill(value, contents);
    });
    return value;
  }

  readonly #resolveFields = (fields: Record<string, unknown>): void => {
    for (const key of Object.keys(fields)) fields[key] = this.get(fields[key] as Encoded);
  };

  readonly #resolveItems = (items: unknown[]): void => {
    for (let index = 0; index < items.length; index++) items[index] = this.get(items[index] as Encoded);
  };

  #create(node: GraphNode): unknown {
    switch (node.kind) {
      // The decoded fields and items become the value, so one that holds only primitives is complete at once.
      case "object":
        return this.#filled(node.fields ?? {}, node, this.#resolveFields);
      case "array":
        return this.#filled(node.items, node, this.#resolveItems);
      case "error":
        return this.#filled(new Error(), node, (error) => delete error.stack);
      case "sparse-array":
        return this.#filled(Object.assign([], { length: node.length }), node);
      case "map":
        return this.#filled(new Map(), node, (map) =>
          node.entries.forEach(([key, value]) => map.set(this.get(key), this.get(value))),
        );
      case "set":
        return this.#filled(new Set(), node, (set) => node.items.forEach((item) => set.add(this.get(item))));
      case "cloned":
        return this.#filled(node.value, node);
      case "url":
        return new URL(node.href);
      case "buffer":
        return this.#payload.buffers[node.buffer];
      case "view":
        return this.#filled(createView(node, this.#payload.buffers[node.buffer]!), node);
      case "symbol":
        if (node.scope === "unique") return Symbol(node.name);
        return node.scope === "registry" ? Symbol.for(node.name!) : wellKnownSymbol(node.name!);
      case "error-prototype":
        return ownEntry(ERROR_TYPES, node.type).prototype;
      case "codec": {
        const codec = codecNamed(node.codec);
        if (!codec) throw new Error(`The payload holds a ${node.codec}, which this process cannot rebuild.`);
        return codec.decode(
          Object.fromEntries(node.fields.map(([name, encoded]) => [name, this.get(encoded)])),
        );
      }
      default:
        if (!this.#code) throw new TypeError("Expected only data, but the bytes hold code.");
        return this.#code.build(node, this);
    }
  }
}

function ownEntry<Value>(table: Record<string, Value>, name: string): Value {
  if (!Object.hasOwn(table, name)) throw damaged(`it names an unknown type, ${name}`);
  return table[name]!;
}

/** A newer Node has well-known symbols that an older one lacks. */
function wellKnownSymbol(name: string): symbol {
  const symbol: unknown = Reflect.get(Symbol, name);
  return typeof symbol === "symbol" ? symbol : Symbol.for(`Symbol.${name}`);
}

function createView({ type, byteOffset, length }: ViewNode, buffer: ArrayBuffer): ArrayBufferView {
  if (type === "Buffer") return Buffer.from(buffer, byteOffset, length);
  if (type === "DataView") return new DataView(buffer, byteOffset, length);
  const View: unknown = Reflect.get(globalThis, type);
  if (typeof View !== "function" || Object.getPrototypeOf(View) !== Object.getPrototypeOf(Uint8Array)) {
    throw new Error(`The payload holds a ${type}, which Node ${process.versions.node} does not have.`);
  }
  return new (View as Uint8ArrayConstructor)(buffer, byteOffset, length);
}
