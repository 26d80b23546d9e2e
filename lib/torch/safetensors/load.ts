import { type FileHandle, open } from "node:fs/promises";
import { addon } from "../../addon/addon.js";
import { describe } from "../../support/validation/arguments.js";
import { readOptions } from "../../support/validation/options.js";
import { toPath } from "../../support/validation/path.js";
import { checkDevice, type Device } from "../dtype.js";
import { empty } from "../generated/functions.js";
import { handleOf, type Tensor } from "../tensor.js";
import {
  type TensorInfo,
  FormatError,
  type Header,
  type Metadata,
  mostHeaderBytes,
  parseHeader,
  prefixBytes,
} from "./header.js";

const chunkBytes = 4 * 2 ** 20;

/** Files that are often mistaken for safetensors, by their first bytes. */
const lookalikes = {
  "PK\x03\x04":
    "it is a zip archive, as torch.save() and TorchScript write. Convert it in Python, or use torch.jit.load()",
  "version ": "it is a Git LFS pointer. Run `git lfs pull`",
};

async function read(file: FileHandle, into: Buffer, position: number): Promise<Buffer> {
  for (let done = 0; done < into.length;) {
    const { bytesRead } = await file.read(into, done, into.length - done, position + done);
    if (bytesRead === 0) throw new FormatError("it is cut short");
    done += bytesRead;
  }
  return into;
}

async function readHeader(file: FileHandle): Promise<Header & { dataStart: number }> {
  const stats = await file.stat();
  if (!stats.isFile()) throw new FormatError("it is not a file");
  const prefix = await read(file, Buffer.alloc(prefixBytes), 0);
  const claimed = prefix.readBigUInt64LE();
  if (claimed > mostHeaderBytes || claimed > stats.size - prefixBytes) {
    const lookalike = Object.entries(lookalikes).find(([start]) =>
      prefix.toString("latin1").startsWith(start),
    );
    const limit = claimed > mostHeaderBytes ? `the limit is ${mostHeaderBytes}` : "it is cut short";
    throw new FormatError(lookalike?.[1] ?? `it claims a header of ${claimed} bytes, but ${limit}`);
  }
  const bytes = await read(file, Buffer.alloc(Number(claimed)), prefixBytes);
  const dataStart = prefixBytes + bytes.length;
  return { ...parseHeader(bytes, stats.size - dataStart), dataStart };
}

function allocate({ name, shape, dtype }: TensorInfo): Tensor {
  try {
    return empty(shape, { dtype });
  } catch (error) {
    // With no elements, a shape passes the checks of size however large its other dimensions are.
    throw shape.includes(0)
      ? new FormatError(`tensor ${describe(name)} has the shape ${describe(shape)}`)
      : error;
  }
}

async function readTensor(
  file: FileHandle,
  entry: TensorInfo,
  dataStart: number,
  buffer: Buffer,
): Promise<Tensor> {
  const tensor = allocate(entry);
  const length = entry.end - entry.begin;
  for (let offset = 0; offset < length; offset += buffer.length) {
    const chunk = await read(file, buffer.subarray(0, length - offset), dataStart + entry.begin + offset);
    addon.writeTensorBytes(handleOf(tensor), offset, chunk);
  }
  if (entry.dtype === "bool") tensor.view("uint8").clampMax_(1); // kernels count on 0 or 1
  return tensor;
}

async function withFile<Result>(
  location: string | URL,
  use: (file: FileHandle) => Promise<Result>,
): Promise<Result> {
  const path = toPath("path", location);
  const file = await open(path);
  try {
    return await use(file);
  } catch (error) {
    if (!(error instanceof FormatError)) throw error;
    const message = `${path} is not a valid safetensors file: ${error.message}.`;
    throw Object.assign(new Error(message), { code: "ERR_INVALID_SAFETENSORS" });
  } finally {
    await file.close();
  }
}

/** Reads every tensor in a file. The header is checked against the file's size before anything is allocated. */
export async function loadSafetensors(
  path: string | URL,
  options: { device?: Device } = {},
): Promise<Record<string, Tensor>> {
  const { device = "cpu" } = readOptions("loadSafetensors()", options, { device: checkDevice });
  return withFile(path, async (file) => {
    const { entries, dataStart } = await readHeader(file);
    const buffer = Buffer.allocUnsafe(chunkBytes);
    const tensors: [string, Tensor][] = [];
    for (const entry of entries) {
      tensors.push([entry.name, (await readTensor(file, entry, dataStart, buffer)).to(device)]);
    }
    return Object.fromEntries(tensors);
  });
}

/** Reads only the strings that were saved as `metadata`. */
export async function loadSafetensorsMetadata(path: string | URL): Promise<Metadata> {
  return withFile(path, async (file) => (await readHeader(file)).metadata);
}
