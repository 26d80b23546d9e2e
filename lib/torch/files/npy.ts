// A .npy file is a mark, a version, the header's length, the header as a Python dict, and then the elements.

import { describe } from "../../support/validation/arguments.js";
import { checkBoolean } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { toPath } from "../../support/validation/path.js";
import { type DType, dtypes } from "../dtype.js";
import type { Tensor } from "../tensor.js";
import { FormatError, type InputFile, isSizes, type Loader, withFile } from "./input.js";

const LOADER: Loader = { format: "npy", expects: "a .npy file that can be read", code: "ERR_INVALID_NPY" };
/** NumPy's own limit. */
const MOST_HEADER_BYTES = 10_000;
const KINDS: Record<string, string> = { f: "float", i: "int", u: "uint", c: "complex" };
const SWAPS = { 2: "swap16", 4: "swap32", 8: "swap64" } as const;

function dtypeOf(text: string): { dtype: DType; isBigEndian: boolean } {
  const [, order, kind = "", bytes] = /^['"]([<>|=]?)([bfiuc])(\d+)['"]$/.exec(text) ?? [];
  const dtype = kind === "b" && bytes === "1" ? "bool" : `${KINDS[kind]}${8 * Number(bytes)}`;
  if (Object.hasOwn(dtypes, dtype))
    return { dtype: dtype as DType, isBigEndian: order === ">" && bytes !== "1" };
  const held = text.startsWith("[") ? "records with named fields" : `the dtype ${text}`;
  throw new FormatError(`it holds ${held}, and a tensor holds only numbers or booleans`);
}

async function readHeader(file: InputFile) {
  const prefix = await file.read(0, 12);
  if (prefix.toString("latin1", 0, 6) !== "\x93NUMPY")
    throw new FormatError("it lacks NumPy's mark. For bare elements, use torch.fromFile()");
  const version = prefix[6]!;
  if (version < 1 || version > 3) throw new FormatError(`it has the unknown version ${version}`);
  const width = version === 1 ? 2 : 4;
  const length = prefix.readUIntLE(8, width);
  if (length > MOST_HEADER_BYTES)
    throw new FormatError(`it claims a header of ${length} bytes, but the limit is ${MOST_HEADER_BYTES}`);
  const text = (await file.read(8 + width, length)).toString();
  const field = (name: string, pattern: RegExp) => {
    const value = new RegExp(`['"]${name}['"]\\s*:\\s*(${pattern.source})`).exec(text)?.[1];
    if (value === undefined) throw new FormatError(`its header has no valid ${name}`);
    return value;
  };
  // Python 2 wrote an L after a size.
  const shape =
    field("shape", /\(\s*(?:\d+L?\s*,\s*)*(?:\d+L?\s*)?\)/)
      .match(/\d+/g)
      ?.map(Number) ?? [];
  if (!isSizes(shape)) throw new FormatError(`it has the shape ${describe(shape)}`);
  const isFortran = field("fortran_order", /True|False/) === "True";
  const type = dtypeOf(field("descr", /\[|['"][ -&(-~]{0,20}?['"]/));
  return { ...type, shape, isFortran, position: 8 + width + length };
}

/**
 * Reads an array that `numpy.save` wrote, as a tensor.
 *
 * @param path The .npy file.
 * @param options With `mmap`, each page is read only when it is used, so the file may be larger than memory.
 *
 * @example
 * const tokens = await torch.loadNpy("tokens.npy", { mmap: true });
 */
export async function loadNpy(path: string | URL, options: { mmap?: boolean } = {}): Promise<Tensor> {
  const { mmap = false } = readOptions("loadNpy()", options, { mmap: checkBoolean });
  return withFile(toPath("path", path), LOADER, async (file) => {
    const { dtype, isBigEndian, shape, isFortran, position } = await readHeader(file);
    const stored = { name: "array", position, dtype, shape: isFortran ? shape.toReversed() : shape };
    const width = (dtypes[dtype].bytes / (dtype.startsWith("complex") ? 2 : 1)) as keyof typeof SWAPS;
    const tensor = await (isBigEndian
      ? file.readTensor(stored, (chunk) => chunk[SWAPS[width]]())
      : file.tensor(stored, mmap));
    return isFortran ? tensor.permute([...shape.keys()].reverse()) : tensor;
  });
}
