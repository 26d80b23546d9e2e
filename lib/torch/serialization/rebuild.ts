// Makes JavaScript's values from a pickle's description. Only the names in this file's tables have a meaning.

import { describe } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { operator } from "../dispatch/operator.js";
import { type DType, dtypes } from "../dtype.js";
import { FormatError, isSize, isSizes } from "../files/input.js";
import { Parameter } from "../nn/parameter.js";
import { isTensor, type Tensor } from "../tensor.js";
import { reachOf, viewInto } from "../views.js";
import { MOST_DEPTH } from "./opcodes.js";
import { DTYPES_BY_STORAGE_CLASS, storageRecordOf } from "./storages.js";
import { Call, Global, PersistentId, type Pickle } from "./unpickle.js";

const MOST_NAMES_SHOWN = 8;
const DICTS = ["builtins.dict", "collections.OrderedDict", "collections.Counter"];
const SETS = ["builtins.set", "builtins.frozenset"];
const TENSOR_CLASSES = ["torch.Tensor", "torch.nn.parameter.Parameter"];
const DTYPES = new Map(Object.keys(dtypes).map((name) => [`torch.${name}`, name as DType]));

const negatedView = operator("_neg_view");

function expect(holds: boolean, what: string): asserts holds {
  if (!holds) throw new FormatError(`it describes ${what} wrongly`);
}

const isDifferentiable = (tensor: Tensor) => /float|complex/.test(tensor.dtype);

function tensorOf(args: unknown[], flags?: unknown, dtype?: unknown): Tensor {
  const [storage, start, shape, strides, requiresGrad] = args;
  expect(isTensor(storage) && storage.ndim === 1 && storage.isContiguous(), "a tensor's storage");
  expect(isSize(start) && isSizes(shape) && isSizes(strides) && shape.length === strides.length, "a tensor");
  let elements = storage;
  if (dtype !== undefined) {
    // Bytes that were not read as booleans may be neither 0 nor 1.
    const isKnown = typeof dtype === "string" && dtype !== "bool" && Object.hasOwn(dtypes, dtype);
    expect(isKnown && storage.dtype === "uint8" && storage.storageOffset() === 0, "a tensor's dtype");
    const whole = storage.numel() - (storage.numel() % dtypes[dtype as DType].bytes);
    elements =
      whole === 0
        ? storage.newEmpty([0], { dtype: dtype as DType })
        : storage.narrow(0, 0, whole).view(dtype as DType);
  }
  const [reach, held] = [reachOf({ offset: start, shape, strides }), elements.numel()];
  if (reach > held) throw new FormatError(`a tensor needs ${reach} elements of a storage that has ${held}`);
  expect(isSize(shape.reduce((count, size) => count * (size || 1), 1)), "a tensor's shape");

  const offset = reach === 0 ? 0 : start + elements.storageOffset();
  let tensor = viewInto(elements, { offset, shape, strides });
  if (isRecord(flags) && flags.conj) tensor = tensor.conj();
  if (isRecord(flags) && flags.neg) {
    expect(isDifferentiable(tensor), "a negated tensor");
    tensor = negatedView(tensor) as Tensor;
  }
  if (requiresGrad !== true) return tensor;
  expect(isDifferentiable(tensor), "a tensor that needs a gradient");
  return tensor.detach().requiresGrad_();
}

function parameterOf([data, requiresGrad = true]: unknown[]): Parameter {
  expect(isTensor(data) && (!requiresGrad || isDifferentiable(data)), "a parameter");
  return new Parameter(data, Boolean(requiresGrad));
}

function bytesOf([source = new Uint8Array(), encoding]: unknown[]): Uint8Array {
  if (source instanceof Uint8Array) return source;
  expect(typeof source === "string" && (encoding === "latin1" || encoding === "latin-1"), "bytes");
  return new Uint8Array(Buffer.from(source, "latin1"));
}

/** Gets arguments that are JavaScript's values already. */
type Make = (args: unknown[]) => unknown;

const FUNCTIONS: Map<string, Make> = new Map(
  Object.entries<Make>({
    "torch._utils._rebuild_tensor": (args) => tensorOf(args),
    "torch._utils._rebuild_tensor_v2": (args) => tensorOf(args, args[6]),
    "torch._utils._rebuild_tensor_v3": (args) => tensorOf(args, args[7], args[6] ?? null),
    "torch._utils._rebuild_parameter": parameterOf,
    "torch._utils._rebuild_parameter_with_state": parameterOf,
    "torch.nn.parameter.Parameter": parameterOf,
    // A tensor with attributes, which are dropped.
    "torch._tensor._rebuild_from_type_v2"([name, , args]) {
      const isRebuilder = typeof name === "string" && name.startsWith("torch._utils.") && FUNCTIONS.has(name);
      expect(isRebuilder && Array.isArray(args), "a tensor with attributes");
      return FUNCTIONS.get(name)!(args);
    },
    "torch.Size"([sizes]) {
      expect(Array.isArray(sizes), "a size");
      return sizes;
    },
    "torch.device"([type, index]) {
      expect(typeof type === "string", "a device");
      return typeof index === "number" ? `${type}:${index}` : type;
    },
    "builtins.complex": ([real, imag]) => ({ real, imag }),
    "builtins.bytes": bytesOf,
    "builtins.bytearray": bytesOf,
    "_codecs.encode": bytesOf,
  }),
);

const KNOWN = new Set([
  ...[DICTS, SETS, TENSOR_CLASSES].flat(),
  ...[DTYPES, DTYPES_BY_STORAGE_CLASS, FUNCTIONS].flatMap((table) => [...table.keys()]),
]);

const ADVICE: [RegExp, string][] = [
  [
    /^torch\.nn\.modules\./,
    "It holds a whole model. In Python, save model.state_dict(), or use torch.export",
  ],
  [/sparse/, "In Python, call to_dense() on each sparse tensor"],
  [/qtensor|^torch\.Q/, "In Python, call dequantize() on each quantized tensor"],
  [
    /^torch\.(float|complex|bits|u?int)\w*$|^torch\.\w+Storage$/,
    "In Python, convert such tensors to another dtype",
  ],
  [/^numpy\./, "In Python, turn NumPy's values into tensors or plain numbers, and save it again"],
  [/^/, "If you trust the file, load it in Python and save only its tensors and plain data"],
];

/** Refuses a pickle that needs anything but tensors and plain data, as Python's `weights_only=True` does. */
export function checkGlobals({ globals }: Pickle): void {
  const refused = [...globals].filter((name) => !KNOWN.has(name));
  if (refused.length === 0) return;
  const shown = refused.slice(0, MOST_NAMES_SHOWN).map((name) => JSON.stringify(name));
  const rest = refused.length > shown.length ? ` and ${refused.length - shown.length} more` : "";
  const [, advice] = ADVICE.find(([mark]) => refused.some((name) => mark.test(name)))!;
  throw new FormatError(
    `it needs Python's ${shown.join(", ")}${rest}, and only tensors and plain data are read. ${advice}`,
  );
}

class Rebuilder {
  /** A value that is held twice stays one, and a container may hold itself. */
  readonly #made = new Map<unknown, unknown>();
  #depth = 0;

  constructor(
    private readonly storages: Map<string, Tensor>,
    private budget: number,
  ) {}

  value(node: unknown): unknown {
    if (typeof node !== "object" || node === null || node instanceof Uint8Array) return node;
    if (node instanceof Global) return DTYPES.get(node.name) ?? node.name;
    if (this.#made.has(node)) return this.#made.get(node);
    if (++this.#depth > MOST_DEPTH) throw new FormatError(`its data is nested more than ${MOST_DEPTH} deep`);
    const made = this.#make(node);
    this.#depth--;
    return this.#keep(node, made);
  }

  #keep<Value>(node: unknown, made: Value): Value {
    this.#made.set(node, made);
    return made;
  }

  /** An honest pickle spells out whatever is copied. One that copies a value many times could fill the memory. */
  #spend(count: number): void {
    if ((this.budget -= count) < 0) throw new FormatError("it describes far more data than it holds");
  }

  #make(node: object): unknown {
    if (node instanceof PersistentId) {
      const { key, start } = storageRecordOf(node);
      const storage = this.storages.get(key)!;
      expect(start <= storage.numel(), "a part of a storage");
      return start === 0 ? storage : storage.narrow(0, start, storage.numel() - start);
    }
    if (!(node instanceof Call)) {
      const list = this.#keep<unknown[]>(node, []);
      for (const item of node as unknown[]) list.push(this.value(item));
      return list;
    }
    if (DICTS.includes(node.callee)) return this.#dict(node);
    if (SETS.includes(node.callee)) return this.#set(node);
    const make = FUNCTIONS.get(node.callee);
    if (!make)
      throw new FormatError(`it calls ${describe(node.callee)}, and only tensors and plain data are read`);
    const args = this.value(node.args) as unknown[];
    if (typeof args[0] === "string" && make === bytesOf) this.#spend(args[0].length);
    return make(args);
  }

  #set(node: Call): Set<unknown> {
    const [first = []] = node.args;
    expect(Array.isArray(first), "a set");
    this.#spend(first.length);
    const set = this.#keep(node, new Set());
    for (const item of [...first, ...node.items]) set.add(this.value(item));
    return set;
  }

  #dict(node: Call): object {
    // A Counter is made from a dict, and Python 2's OrderedDict from pairs.
    const [first = []] = node.args;
    const isPairs = Array.isArray(first) && first.every((pair) => Array.isArray(pair) && pair.length === 2);
    expect(isPairs || first instanceof Call, "a dict");
    const given = first instanceof Call ? first.items : (first as unknown[]).flat();
    this.#spend(given.length);
    const items = [...given, ...node.items];
    expect(items.length % 2 === 0, "a dict");

    const hasNames = items.every((item, index) => index % 2 === 1 || typeof item === "string");
    const dict = this.#keep(node, hasNames ? {} : new Map());
    for (let index = 0; index < items.length; index += 2) {
      const [key, value] = [this.value(items[index]), this.value(items[index + 1])];
      if (dict instanceof Map) dict.set(key, value);
      // An assignment to "__proto__" would set the prototype.
      else
        Object.defineProperty(dict, key as string, {
          value,
          enumerable: true,
          writable: true,
          configurable: true,
        });
    }
    return dict;
  }
}

/** `storages` has a tensor of one dimension for each storage that the pickle refers to, by its key. */
export function rebuild(pickle: Pickle, storages: Map<string, Tensor>): unknown {
  return new Rebuilder(storages, 16 * pickle.length).value(pickle.value);
}
