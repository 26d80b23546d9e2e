import { inspect, types } from "node:util";
import { codecFor } from "../codecs.js";
import { type DataNode, type Descriptor, ERROR_TYPES, type Property, type Encoded } from "../format.js";
import type { GraphWriter } from "./writer.js";

/** An object's built-in state, and the own keys that this leaves to be sent as properties. */
export interface Shape {
  node: DataNode;
  keys: (string | symbol)[];
}

const LONG_ARRAY = 100;
const ENTRY_KEY = { label: ".keys()" };

/** For a value whose codec, or whose text, says all that there is to it. */
export function encodeOpaque(value: object, writer: GraphWriter): DataNode | undefined {
  if (value instanceof URL) return { kind: "url", href: value.href };
  if (types.isAnyArrayBuffer(value)) return writer.buffers.addBuffer(value);
  const codec = codecFor(value);
  if (!codec) return undefined;
  const fields = Object.entries(codec.encode(value));
  return {
    kind: "codec",
    codec: codec.name,
    fields: fields.map(([name, field]) => [name, writer.ref(field, name)]),
  };
}

export function shapeOf(value: object, writer: GraphWriter): Shape {
  if (ArrayBuffer.isView(value)) return { node: writer.buffers.addView(value), keys: [] };
  if (Array.isArray(value)) return arrayShape(value, writer);
  const keys = Reflect.ownKeys(value);
  if (types.isMap(value)) {
    const entries = [...Map.prototype.entries.call(value)] as [unknown, unknown][];
    return {
      node: {
        kind: "map",
        entries: entries.map(([key, item]) => [
          writer.ref(key, ENTRY_KEY),
          writer.ref(item, { mapKey: key }),
        ]),
      },
      keys,
    };
  }
  if (types.isSet(value)) {
    const items = Array.from(Set.prototype.values.call(value), (item, index) => writer.ref(item, index));
    return { node: { kind: "set", items }, keys };
  }
  if (
    types.isDate(value) ||
    types.isRegExp(value) ||
    (types.isBoxedPrimitive(value) && !types.isSymbolObject(value))
  ) {
    return { node: { kind: "cloned", value }, keys: types.isStringObject(value) ? [] : keys };
  }
  if (!keys.every((key) => isOrdinaryField(value, key))) return { node: { kind: "object" }, keys };
  const fields: Record<string, unknown> = { ...value };
  for (const key of keys as string[]) fields[key] = writer.ref(fields[key], key);
  return { node: { kind: "object", fields: fields as Record<string, Encoded> }, keys: [] };
}

function isOrdinaryField(holder: object, key: string | symbol): boolean {
  const { writable, enumerable, configurable } = Object.getOwnPropertyDescriptor(holder, key)!;
  return typeof key === "string" && Boolean(writable && enumerable && configurable);
}

function arrayShape(array: unknown[], writer: GraphWriter): Shape {
  const { length } = array;
  let dense = 0;
  while (dense < length && dense in array) dense++;
  if (dense < length || !Object.isExtensible(array))
    return { node: { kind: "sparse-array", length }, keys: Reflect.ownKeys(array) };
  const items: Encoded[] = [];
  for (let index = 0; index < length; index++) items.push(writer.ref(array[index], index));
  // Indices come first, then "length", then whatever else was put on the array.
  return {
    node: { kind: "array", items },
    keys: hasOnlyItems(array) ? [] : Reflect.ownKeys(array).slice(length + 1),
  };
}

/** Listing a long array's keys makes a string of each index. Only `inspect()` can list just the others. */
function hasOnlyItems(array: unknown[]): boolean {
  return (
    array.length > LONG_ARRAY &&
    inspect(array, { maxArrayLength: 0, depth: 0, customInspect: false }).endsWith(" more items ]")
  );
}

/** Reads no getter: an accessor travels as its functions. */
export function encodeProperties(holder: object, keys: Shape["keys"], writer: GraphWriter): Property[] {
  return keys.map((key) => {
    const own = Object.getOwnPropertyDescriptor(holder, key)! as Record<keyof PropertyDescriptor, unknown> &
      Descriptor;
    const { writable, enumerable, configurable } = own;
    const name = writer.ref(key, key);
    if (writable && enumerable && configurable) return [name, writer.ref(own.value, key)];
    if (writable !== undefined)
      return [name, writer.ref(own.value, key), { writable, enumerable, configurable }];
    return [
      name,
      undefined,
      { get: writer.ref(own.get, key), set: writer.ref(own.set, key), enumerable, configurable },
    ];
  });
}

export function isError(value: object): value is Error {
  return types.isNativeError(value) || value instanceof Error;
}

/** An error as the nearest of JavaScript's own types, with its name, message, stack and own fields. */
export function encodeError(error: Error, writer: GraphWriter): DataNode {
  const type =
    prototypeChain(error)
      .map(classNameOf)
      .find((name) => Object.hasOwn(ERROR_TYPES, name)) ?? "Error";
  // Some errors keep these behind accessors, as every error does its stack from Node 22 on.
  const inherited = error.name === type ? ["stack", "message"] : ["stack", "message", "name"];
  const keys = new Set([
    ...inherited,
    ...Object.getOwnPropertyNames(error),
    ...("code" in error ? ["code"] : []),
  ]);
  const properties = [...keys].map((key): Property => {
    const enumerable = Object.prototype.propertyIsEnumerable.call(error, key);
    return [
      key,
      writer.ref(Reflect.get(error, key), key),
      { enumerable, writable: true, configurable: true },
    ];
  });
  return { kind: "error", prototype: writer.add({ kind: "error-prototype", type }), properties };
}

export function prototypeChain(value: object): object[] {
  const chain: object[] = [];
  for (let at: unknown = Object.getPrototypeOf(value); at !== null; at = Object.getPrototypeOf(at))
    chain.push(at as object);
  return chain;
}

/** The class or constructor function whose `prototype` this is. */
export function constructorOf(prototype: object): Function | undefined {
  const constructor: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  return typeof constructor === "function" && constructor.prototype === prototype ? constructor : undefined;
}

export function classNameOf(prototype: object): string {
  return constructorOf(prototype)?.name ?? "";
}

export function isNative(callable: Function): boolean {
  return /^function [^(]*\(\) \{ \[native code\] \}$/.test(Function.prototype.toString.call(callable));
}

const SHAPED_CLASSES =
  /^(?:Object|Array|Map|Set|Date|RegExp|Boolean|Number|String|BigInt|DataView|TypedArray|(?:Big)?(?:Int|Uint|Float)\d+(?:Clamped)?Array)$/;

/** Whether `shapeOf()` captures all that this built-in class gives an instance. Goes by name, to suit any realm. */
export function isShapedPrototype(prototype: object): boolean {
  if (prototype === Object.prototype || prototype === Array.prototype || prototype === Buffer.prototype)
    return true;
  const constructor = constructorOf(prototype);
  return constructor !== undefined && SHAPED_CLASSES.test(constructor.name) && isNative(constructor);
}
