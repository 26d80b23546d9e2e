import { readOptions } from "../../support/validation/options.js";
import { toPath } from "../../support/validation/path.js";
import { checkDevice, type Device } from "../dtype.js";
import { FormatError, type InputFile, type Loader, withFile } from "../files/input.js";
import type { Tensor } from "../tensor.js";
import { type Header, type Metadata, mostHeaderBytes, parseHeader, prefixBytes } from "./header.js";

const LOADER: Loader = {
  format: "safetensors",
  expects: "a valid safetensors file",
  code: "ERR_INVALID_SAFETENSORS",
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

/** Reads every tensor in a file. The header is checked against the file's size before anything is allocated. */
export async function loadSafetensors(
  path: string | URL,
  options: { device?: Device } = {},
): Promise<Record<string, Tensor>> {
  const { device = "cpu" } = readOptions("loadSafetensors()", options, { device: checkDevice });
  return withFile(toPath("path", path), LOADER, async (file) => {
    const { entries, dataStart } = await readHeader(file);
    const tensors: [string, Tensor][] = [];
    for (const { name, begin, dtype, shape } of entries)
      tensors.push([
        name,
        (await file.readTensor({ name, position: dataStart + begin, dtype, shape })).to(device),
      ]);
    return Object.fromEntries(tensors);
  });
}

/** Reads only the strings that were saved as `metadata`. */
export async function loadSafetensorsMetadata(path: string | URL): Promise<Metadata> {
  return withFile(toPath("path", path), LOADER, async (file) => (await readHeader(file)).metadata);
}
