// How PyTorch's pickles refer to a storage, whose bytes are elsewhere in the file.

import { describe } from "../../support/validation/arguments.js";
import type { DType } from "../dtype.js";
import { FormatError, isSize } from "../files/input.js";
import { Global, type PersistentId } from "./unpickle.js";

/** The newer dtypes have no class. Their storages are untyped, and each tensor names its own dtype. */
export const STORAGE_CLASSES: Partial<Record<DType, string>> = {
  bool: "torch.BoolStorage",
  uint8: "torch.ByteStorage",
  int8: "torch.CharStorage",
  int16: "torch.ShortStorage",
  int32: "torch.IntStorage",
  int64: "torch.LongStorage",
  float16: "torch.HalfStorage",
  bfloat16: "torch.BFloat16Storage",
  float32: "torch.FloatStorage",
  float64: "torch.DoubleStorage",
  complex64: "torch.ComplexFloatStorage",
  complex128: "torch.ComplexDoubleStorage",
};
export const UNTYPED_STORAGE = "torch.storage.UntypedStorage";

export const DTYPES_BY_STORAGE_CLASS = new Map<string, DType>([
  [UNTYPED_STORAGE, "uint8"],
  ...Object.entries(STORAGE_CLASSES).flatMap(([dtype, name]) =>
    [name, name.replace(".", ".cuda.")].map((each) => [each, dtype as DType] as const),
  ),
]);

export interface StorageRecord {
  key: string;
  dtype: DType;
  device: string;
  count: number;
  /** Before PyTorch 0.4.1, a storage could be the part of another that starts here. */
  start: number;
}

export function storageRecordOf({ id }: PersistentId): StorageRecord {
  const [kind, type, key, device, count, part] = Array.isArray(id) ? (id as unknown[]) : [];
  const dtype = type instanceof Global ? DTYPES_BY_STORAGE_CLASS.get(type.name) : undefined;
  const start: unknown = Array.isArray(part) ? part[1] : 0;
  const isNamed = typeof key === "string" && typeof device === "string";
  if (kind === "storage" && dtype && isNamed && isSize(count) && isSize(start))
    return { key, dtype, device, count, start };
  throw new FormatError(`it refers to ${describe(id)}, which is no storage`);
}
