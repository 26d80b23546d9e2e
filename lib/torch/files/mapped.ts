// Tensors whose memory is a file's: the system reads each page when it is first used.

import { closeSync, constants, fstatSync, openSync } from "node:fs";
import { addon } from "../../addon/addon.js";
import { toPath } from "../../support/validation/path.js";
import { warnOnce } from "../../support/validation/warnings.js";
import { checkDType, type DType, dtypes } from "../dtype.js";
import { empty } from "../generated/functions.js";
import { scope } from "../scope.js";
import { flag, integer, optional, readSettings, type Setting, type Trailing } from "../settings.js";
import { internal, Tensor } from "../tensor.js";
import { rightLoaderFor } from "./formats.js";

/** `position` must be a multiple of an element's size, and the range must lie within the file. */
export function mapTensor(
  descriptor: number,
  position: number,
  dtype: DType,
  shape: readonly number[],
  shared = false,
): Tensor {
  if (shape.includes(0)) return empty(shape, { dtype });
  const bytes = shape.reduce<number>((product, size) => product * size, dtypes[dtype].bytes);
  return scope(() =>
    new Tensor(internal, addon.mapFile(descriptor, position, bytes, shared)).view(dtype).view(shape).detach(),
  );
}

const settings = {
  shared: flag(false),
  size: optional<number>(integer(0, 0).check),
  dtype: { fallback: "float32", check: checkDType } as Setting<DType>,
};

/**
 * Maps a file of bare elements into memory, as a tensor of one dimension.
 *
 * @param path The file.
 * @param args `dtype` defaults to float32, and `size` to the whole file. Writes to the tensor reach the file only if
 *   `shared` is true.
 *
 * @example
 * const tokens = torch.fromFile("tokens.bin", { dtype: "uint16" });
 */
export function fromFile(path: string | URL, ...args: Trailing<typeof settings, ["shared", "size"]>): Tensor {
  const file = toPath("path", path);
  const { shared, size, dtype } = readSettings("fromFile()", settings, args);
  const descriptor = openSync(file, (shared ? constants.O_RDWR : constants.O_RDONLY) | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(descriptor);
    const advice = rightLoaderFor(file, "elements");
    const refuse = (problem: string) => new Error(`Could not map ${file}: ${advice ?? problem}.`);
    if (!stats.isFile()) throw refuse("it is not a file");
    const held = stats.size / dtypes[dtype].bytes;
    if (size === null && !Number.isInteger(held))
      throw refuse(`its ${stats.size} bytes are no whole number of ${dtype} elements. Check dtype`);
    if (size !== null && size > held)
      throw refuse(`it holds ${Math.floor(held)} ${dtype} elements, and size is ${size}`);
    // Only a warning, since bare elements can start with any bytes.
    if (advice) warnOnce(`fromFile() reads all of ${file} as elements, but it seems that ${advice}.`);
    return mapTensor(descriptor, 0, dtype, [size ?? held], shared);
  } finally {
    closeSync(descriptor);
  }
}
