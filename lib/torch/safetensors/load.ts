import { checkBoolean } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { toPath } from "../../support/validation/path.js";
import { checkDevice, type Device } from "../dtype.js";
import { FormatError, type InputFile, withFile } from "../files/input.js";
import { findShards, readShards, type ShardedLoader } from "../files/shards.js";
import type { Tensor } from "../tensor.js";
import { type Header, type Metadata, mostHeaderBytes, parseHeader, prefixBytes } from "./header.js";

const LOADER: ShardedLoader = {
  format: "safetensors",
  expects: "a valid safetensors file",
  code: "ERR_INVALID_SAFETENSORS",
  fileName: "model.safetensors",
};

async function readHeader(file: InputFile): Promise<Header & { dataStart: number }> {
  const claimed = (await file.read(0, prefixBytes)).readBigUInt64LE();
  if (claimed > mostHeaderBytes || claimed > file.size - prefixBytes) {
    const limit = claimed > mostHeaderBytes ? `the limit is ${mostHeaderBytes}` : "it is cut short";
    throw new FormatError(`it claims a header of ${claimed} bytes, but ${limit}`);
  }
  const bytes = await file.read(prefixBytes, Number(claimed));
  const dataStart = prefixBytes + bytes.length;
  return { ...parseHeader(bytes, file.size - dataStart), dataStart };
}

async function readTensors(file: InputFile, device: Device, mmap: boolean): Promise<Record<string, Tensor>> {
  const { entries, dataStart } = await readHeader(file);
  const tensors: [string, Tensor][] = [];
  for (const entry of entries) {
    const tensor = await file.tensor({ ...entry, position: dataStart + entry.begin }, mmap);
    tensors.push([entry.name, tensor.to(device)]);
  }
  return Object.fromEntries(tensors);
}

/**
 * Reads every tensor in a safetensors file, by name.
 *
 * @param path A file, a Hugging Face model's folder, or the index of its shards.
 * @param options `device` is where the tensors go; the default is the CPU. With `mmap` their bytes stay in the file,
 *   and are read as they are used.
 *
 * @example
 * model.loadStateDict(await torch.loadSafetensors("model.safetensors"));
 */
export async function loadSafetensors(
  path: string | URL,
  options: { device?: Device; mmap?: boolean } = {},
): Promise<Record<string, Tensor>> {
  const checks = { device: checkDevice, mmap: checkBoolean };
  const { device = "cpu", mmap = false } = readOptions("loadSafetensors()", options, checks);
  const read = (shard: string) => withFile(shard, LOADER, (file) => readTensors(file, device, mmap));
  return readShards(toPath("path", path), LOADER, read);
}

/**
 * Reads only the strings that were saved as a safetensors file's `metadata`.
 *
 * @param path A file, a Hugging Face model's folder, or the index of its shards.
 *
 * @example
 * const { epoch } = await torch.loadSafetensorsMetadata("model.safetensors");
 */
export async function loadSafetensorsMetadata(path: string | URL): Promise<Metadata> {
  const found = await findShards(toPath("path", path), LOADER);
  let metadata: Metadata = {};
  for (const shard of typeof found === "string" ? [found] : found.keys())
    metadata = { ...metadata, ...(await withFile(shard, LOADER, readHeader)).metadata };
  return metadata;
}
