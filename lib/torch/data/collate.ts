import { types } from "node:util";
import { invalidArgument } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { dtypeOfArray, type TypedArray } from "../dtype.js";
import { defaultDType, tensor } from "../from-js.js";
import { stack } from "../generated/functions.js";
import { losesUnits, warnOfRounding } from "../rounding.js";
import { isTensor, type Tensor } from "../tensor.js";
import type { Scalar } from "../types.js";

/** A sample's batch: the same structure, with each value joined along a new first dimension. */
export type Collated<Sample> = Sample extends Tensor | TypedArray | number | bigint | boolean
  ? Tensor
  : Sample extends string
    ? string[]
    : Sample extends Promise<infer Value>
      ? Promise<Collated<Value>>
      : { -readonly [Key in keyof Sample]: Collated<Sample[Key]> };

function joinScalars(values: readonly Scalar[], path: string): Tensor {
  const dtype = defaultDType(values);
  const batch = tensor(values, { dtype });
  const changed = dtype === "float32" ? values.find(losesUnits) : undefined;
  if (changed !== undefined) {
    const fix = "Give integers as bigints, which become int64, and other numbers in a Float64Array.";
    warnOfRounding("Making a batch", changed, fix, `, in ${path},`);
  }
  return batch;
}

function collate(samples: readonly unknown[], path: string): unknown {
  const first = samples[0];
  if (isTensor(first)) return stack(samples as Tensor[]);
  if (dtypeOfArray(first)) return stack(samples.map((sample) => tensor(sample as TypedArray)));
  if (["number", "bigint", "boolean"].includes(typeof first)) return joinScalars(samples as Scalar[], path);
  if (types.isPromise(first)) return Promise.all(samples).then((values) => collate(values, path));
  if (typeof first === "string") return [...samples];
  if (!Array.isArray(first) && !isRecord(first)) {
    throw invalidArgument(
      path,
      "made of tensors, numbers, strings, arrays and objects (or pass collateFn)",
      first,
    );
  }

  const keys = Object.keys(first);
  const odd = samples.findIndex((sample) => Object.keys(sample ?? {}).length !== keys.length);
  if (odd >= 0)
    throw invalidArgument(path, "of one size throughout a batch (or pass collateFn)", samples[odd]);
  const columns = keys.map((key): [string, unknown] => {
    const column = samples.map((sample) => (sample as Record<string, unknown>)[key]);
    return [key, collate(column, `${path}[${key}]`)];
  });
  return Array.isArray(first) ? columns.map(([, column]) => column) : Object.fromEntries(columns);
}

/** Joins samples into a batch. As in `torch.tensor()`, numbers become float32 and bigints int64. */
export function defaultCollate<Sample>(samples: readonly Sample[]): Collated<Sample> {
  return collate(samples, "sample") as Collated<Sample>;
}
