import { writeFileSync } from "node:fs";
import { writeLargeFileSync } from "../../support/records/atomic.js";
import { describe, invalidArgument } from "../../support/validation/arguments.js";
import { readOptions } from "../../support/validation/options.js";
import { toPath } from "../../support/validation/path.js";
import { isRecord } from "../../support/validation/records.js";
import { dtypes } from "../dtype.js";
import { byteCount } from "../files/input.js";
import { checkText, saveNow, writeElements } from "../files/output.js";
import { checkTensor, type Tensor } from "../tensor.js";
import {
  type TensorInfo,
  formatNames,
  isMetadata,
  type Metadata,
  metadataKey,
  serializeHeader,
} from "./header.js";

interface SaveOptions {
  metadata?: Metadata;
}

type TensorToWrite = TensorInfo & { tensor: Tensor };

function assignOffsets(tensors: Record<string, Tensor>): TensorToWrite[] {
  if (!isRecord(tensors as unknown)) {
    throw invalidArgument("tensors", "an object of Tensors, as stateDict() gives", tensors);
  }
  const entries = Object.entries(tensors).map(([name, tensor]) => {
    if (name === metadataKey) throw new TypeError(`safetensors keeps the name "${metadataKey}" for itself.`);
    checkText("a tensor's name", name);
    checkTensor(describe(name), tensor);
    const { dtype, shape } = tensor;
    if (!formatNames[dtype])
      throw new TypeError(`safetensors cannot hold ${describe(name)}, which is ${dtype}.`);
    return { name, tensor, dtype, shape, begin: 0, end: 0 };
  });
  // The widest elements go first, which aligns every tensor with no padding.
  let offset = 0;
  for (const entry of entries.toSorted((a, b) => dtypes[b.dtype].bytes - dtypes[a.dtype].bytes)) {
    entry.begin = offset;
    entry.end = offset += byteCount(entry.dtype, entry.shape);
  }
  return entries;
}

function checkMetadata(name: string, value: unknown): void {
  if (!isMetadata(value)) throw invalidArgument(name, "an object of strings", value);
  for (const text of Object.entries(value).flat()) checkText(name, text);
}

export function writeSafetensors(
  path: string | URL,
  tensors: Record<string, Tensor>,
  options: SaveOptions,
): void {
  const destination = toPath("path", path);
  const { metadata = {} } = readOptions("saveSafetensors()", options, { metadata: checkMetadata });
  const entries = assignOffsets(tensors);
  const header = serializeHeader({ entries, metadata });

  writeLargeFileSync(destination, (descriptor) => {
    writeFileSync(descriptor, header);
    for (const entry of entries.toSorted((a, b) => a.begin - b.begin)) {
      writeElements(entry.tensor, (chunk) => writeFileSync(descriptor, chunk));
    }
  });
}

/**
 * Saves tensors as a safetensors file, which Python can read. The file is on the disk by the time that the call
 * returns, awaited or not.
 *
 * @param path The file. An old one is replaced only when the new one is whole, and its mode is kept.
 * @param tensors Tensors by name, as `stateDict()` gives them.
 * @param options `metadata` has strings to store with them.
 *
 * @example
 * await torch.saveSafetensors("model.safetensors", model.stateDict(), { metadata: { epoch: "3" } });
 */
export function saveSafetensors(
  path: string | URL,
  tensors: Record<string, Tensor>,
  options: SaveOptions = {},
): Promise<void> {
  return saveNow("saveSafetensors()", () => writeSafetensors(path, tensors, options));
}
