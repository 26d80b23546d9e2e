import { isTensor, type Tensor, tensor, type TensorData } from "../../torch/index.js";
import { describe } from "../../support/validation/arguments.js";

/** A row for each sample: a tensor, or an array of whatever the file holds, such as sentences. */
export type Samples = Tensor | readonly unknown[];

export interface UserData {
  x: Samples;
  /** The labels, if there are any. */
  y?: Samples;
}

/** One client. Its data is read only in the rounds that it takes part in. */
export interface User {
  id: string;
  numSamples: number;
  /** The file that it came from, for error messages. */
  file?: string;
  /** Gives this client's samples and labels. */
  read(): UserData;
}

export function nameOf({ id, file }: Pick<User, "id" | "file">): string {
  return `User ${JSON.stringify(id)}${file === undefined ? "" : ` in ${file}`}`;
}

/** FLUTE's own ECG files hold their numbers as text. */
function toNumbers(value: unknown, depth = 0): TensorData {
  if (Array.isArray(value) && depth < 64) return value.map((item) => toNumbers(item, depth + 1));
  const isNumeric = typeof value === "string" ? value.trim() !== "" : typeof value !== "object";
  if (isNumeric && !Number.isNaN(Number(value))) return Number(value);
  throw new TypeError(`It has ${describe(value)} where a number should be.`);
}

export function toFeatures(x: Samples): Tensor {
  return isTensor(x) ? x.float() : tensor(toNumbers(x));
}

export function toLabels(y: Samples | undefined): Tensor {
  if (y === undefined)
    throw new TypeError("It has no labels. They belong in user_data_label, or in y beside x.");
  const values = isTensor(y) ? y : tensor(toNumbers(y), { dtype: "float64" });
  const labels = values.long();
  if (!values.isFloatingPoint() || labels.to(values.dtype).equal(values)) return labels;
  throw new TypeError("Its labels are not whole numbers. For other targets, give the task a dataset().");
}
