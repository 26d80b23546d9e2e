// What every writer of tensors shares.

import { addon } from "../../addon/addon.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { warnOnce } from "../../support/validation/warnings.js";
import { dtypes } from "../dtype.js";
import { scope } from "../scope.js";
import { handleOf, type Tensor } from "../tensor.js";
import { byteCount, CHUNK_BYTES } from "./input.js";

let buffer: Buffer | undefined;

/** Gives `write` the elements in row-major order, a piece at a time. Each piece is overwritten by the next. */
export function writeElements(tensor: Tensor, write: (chunk: Buffer) => void): void {
  const { bytes } = dtypes[tensor.dtype];
  const length = byteCount(tensor.dtype, tensor.shape);
  scope(() => {
    const flat = tensor.detach().reshape(-1);
    for (let offset = 0; offset < length; offset += CHUNK_BYTES) {
      const chunk = (buffer ??= Buffer.allocUnsafe(CHUNK_BYTES)).subarray(0, length - offset);
      addon.copyTensorBytes(handleOf(flat.narrow(0, offset / bytes, chunk.length / bytes)), chunk);
      write(chunk);
    }
  });
}

/** Half of a surrogate pair has no UTF-8, and Python's readers refuse a file that holds one. */
export function checkText(parameter: string, text: string): void {
  if (/\p{Surrogate}/u.test(text)) throw invalidArgument(parameter, "well-formed Unicode", text);
}

/** Runs `save` before it returns, awaited or not. */
export async function saveNow(owner: string, save: () => void): Promise<void> {
  try {
    save();
  } catch (error) {
    // Node reports an unawaited rejection only when the loop yields, which may be hours of lost saves later.
    const { message, code } = error as NodeJS.ErrnoException;
    warnOnce(`${owner} saved nothing. ${message}`, `${owner} ${code ?? message}`);
    throw error;
  }
}
