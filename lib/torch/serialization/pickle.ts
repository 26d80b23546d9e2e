// Writes tensors and plain data as a pickle, with only the operations that Python's `weights_only=True` accepts.

import { types } from "node:util";
import { describe, invalidArgument } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { byteCount } from "../files/input.js";
import { checkText } from "../files/output.js";
import { Parameter } from "../nn/parameter.js";
import { isDisposed, isTensor, type Tensor } from "../tensor.js";
import { storageIdOf } from "../views.js";
import { MOST_DEPTH, Op } from "./opcodes.js";
import { PickleBuffer } from "./pickle-buffer.js";
import { place, type Placement } from "./placement.js";
import { STORAGE_CLASSES, UNTYPED_STORAGE } from "./storages.js";

const MOST_INTEGER_BYTES = 255;
/** An upper bound on the operations of one tensor, besides two for each dimension. */
const TENSOR_OPERATIONS = 48;

function refuse(path: string, value: unknown): Error {
  const advice =
    typeof (value as { stateDict?: unknown }).stateDict === "function"
      ? "Save its stateDict()."
      : types.isPromise(value)
        ? "Await it first."
        : ArrayBuffer.isView(value)
          ? "Make it a tensor with torch.tensor()."
          : "Save tensors, numbers, strings, booleans, null, arrays, objects, Maps, Sets and Uint8Arrays.";
  const name = typeof value === "object" ? value?.constructor?.name : typeof value;
  return new TypeError(`torch.save() cannot hold the ${name} at ${path}. ${advice}`);
}

/** Where a tensor lies is known only when all are, so this leaves a gap for each. */
class Pickler {
  readonly out = new PickleBuffer();
  readonly gaps: { at: number; tensor: Tensor }[] = [];
  readonly #memo = new Map<object, number>();

  value(value: unknown, path: string, depth: number): void {
    const { out } = this;
    if (value === null || value === undefined) return out.op(Op.NONE);
    if (typeof value === "boolean") return out.op(value ? Op.NEWTRUE : Op.NEWFALSE);
    if (typeof value === "number") return out.number(value);
    if (typeof value === "bigint") {
      if (BigInt.asIntN(8 * MOST_INTEGER_BYTES, value) === value) return out.integer(value);
      throw invalidArgument(path, `an integer of at most ${MOST_INTEGER_BYTES} bytes`, value, RangeError);
    }
    if (typeof value === "string") {
      checkText(path, value);
      return out.string(value);
    }
    if (typeof value !== "object") throw refuse(path, value);
    const index = this.#memo.get(value);
    if (index !== undefined) return out.memo(Op.LONG_BINGET, index);
    if (depth >= MOST_DEPTH / 2) throw new RangeError(`The data is nested more than ${MOST_DEPTH / 2} deep.`);
    this.#object(value, path, depth + 1);
  }

  #remember(value: object): void {
    this.out.memo(Op.LONG_BINPUT, this.#memo.size);
    this.#memo.set(value, this.#memo.size);
  }

  /** A container is remembered before it is filled, since it may hold itself. */
  #object(value: object, path: string, depth: number): void {
    const { out } = this;
    if (Array.isArray(value)) {
      out.op(Op.EMPTY_LIST);
      this.#remember(value);
      out.op(Op.MARK);
      for (const [index, item] of value.entries()) this.value(item, `${path}[${index}]`, depth);
      return out.op(Op.APPENDS);
    }
    if (types.isMap(value) || isRecord(value)) {
      out.op(Op.EMPTY_DICT);
      this.#remember(value);
      out.op(Op.MARK);
      for (const [key, item] of types.isMap(value) ? value : Object.entries(value)) {
        this.#key(key, path, depth);
        this.value(item, typeof key === "string" ? `${path}.${key}` : `${path}[${describe(key)}]`, depth);
      }
      return out.op(Op.SETITEMS);
    }
    if (isTensor(value)) this.#tensor(value, path);
    else if (types.isSet(value)) {
      out.call("builtins.set", () => out.tuple(() => value.forEach((item) => this.#key(item, path, depth))));
    } else if (types.isUint8Array(value)) {
      const text = Buffer.from(value.buffer, value.byteOffset, value.length).toString("latin1");
      out.call("_codecs.encode", () => [text, "latin1"].forEach((argument) => out.string(argument)));
    } else throw refuse(path, value);
    this.#remember(value);
  }

  /** Python's keys cannot be lists or dicts. */
  #key(key: unknown, path: string, depth: number): void {
    if (Array.isArray(key) && depth < MOST_DEPTH / 2)
      return this.out.tuple(() => key.forEach((item) => this.#key(item, path, depth + 1)));
    if (typeof key === "object" && key !== null && !isTensor(key) && !types.isUint8Array(key))
      throw invalidArgument(`each key of ${path}`, "a string, a number, or an array of those", key);
    this.value(key, path, depth);
  }

  #tensor(tensor: Tensor, path: string): void {
    if (isDisposed(tensor) || storageIdOf(tensor) < 0)
      throw new TypeError(`torch.save() cannot hold the tensor at ${path}, which is disposed or sparse.`);
    this.out.operations += TENSOR_OPERATIONS + 2 * tensor.ndim;
    this.gaps.push({ at: this.out.written.length, tensor });
  }
}

function describeTensor(tensor: Tensor, placement: Placement, storage: Tensor): Buffer {
  const out = new PickleBuffer();
  const { dtype, device, requiresGrad } = tensor;
  const storageClass = STORAGE_CLASSES[dtype];
  const writeAutograd = (needed: boolean) => {
    out.op(needed ? Op.NEWTRUE : Op.NEWFALSE);
    out.call("collections.OrderedDict"); // its backward hooks
  };
  const writeData = (needsGradient: boolean) =>
    out.call(`torch._utils._rebuild_tensor_v${storageClass ? 2 : 3}`, () => {
      out.tuple(() => {
        out.string("storage");
        out.global(storageClass ?? UNTYPED_STORAGE);
        out.string(String(placement.storage));
        out.string(device);
        out.number(storageClass ? storage.numel() : byteCount(dtype, storage.shape));
      });
      out.op(Op.BINPERSID);
      out.number(placement.offset);
      for (const sizes of [placement.shape, placement.strides])
        out.tuple(() => sizes.forEach((size) => out.number(size)));
      writeAutograd(needsGradient);
      if (!storageClass) out.global(`torch.${dtype}`);
    });
  if (tensor instanceof Parameter) {
    out.call("torch._utils._rebuild_parameter", () => {
      writeData(false);
      writeAutograd(requiresGrad);
    });
  } else writeData(requiresGrad);
  return out.written;
}

/** The pickle, and the elements of each storage that it refers to by its index. */
export function pickle(value: unknown): { bytes: Buffer; storages: Tensor[] } {
  const pickler = new Pickler();
  pickler.out.op(Op.PROTO, 2);
  pickler.value(value, "value", 0);
  pickler.out.op(Op.STOP);

  const { written } = pickler.out;
  const { storages, placements } = place(pickler.gaps.map(({ tensor }) => tensor));
  let copied = 0;
  const parts = pickler.gaps.flatMap(({ at, tensor }) => {
    const placement = placements.get(tensor)!;
    return [
      written.subarray(copied, (copied = at)),
      describeTensor(tensor, placement, storages[placement.storage]!),
    ];
  });
  return { bytes: Buffer.concat([...parts, written.subarray(copied)]), storages };
}
