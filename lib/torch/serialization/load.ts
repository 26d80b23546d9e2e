// torch.load(): the zip archives of PyTorch 1.6 and later, and the run of pickles and storages that came before.

import { describe } from "../../support/validation/arguments.js";
import { checkBoolean, orNull } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { toPath } from "../../support/validation/path.js";
import { deviceCount } from "../cuda.js";
import { checkDevice, type Device, isDevice } from "../dtype.js";
import { Archive } from "../files/archive.js";
import { byteCount, FormatError, type InputFile, withFile } from "../files/input.js";
import { readShards, type ShardedLoader } from "../files/shards.js";
import type { Untyped } from "../nn/module.js";
import type { Tensor } from "../tensor.js";
import { MOST_PICKLE_BYTES } from "./opcodes.js";
import { checkGlobals, rebuild } from "./rebuild.js";
import { type StorageRecord, storageRecordOf } from "./storages.js";
import { CutShort, type Pickle, unpickle } from "./unpickle.js";

const LOADER: ShardedLoader = {
  format: "saved",
  expects: "a file that torch.load() can read",
  code: "ERR_INVALID_TORCH_FILE",
  fileName: "pytorch_model.bin",
};
const LEGACY_MAGIC = 0x1950a86a20f9469cfc6cn;

export interface LoadOptions {
  /** Where every tensor goes. Without it, each goes where it was saved from. */
  mapLocation?: Device | null;
  /** Leaves the tensors' bytes in the file, to be read as they are used. */
  mmap?: boolean;
  /** Accepted for code that is ported from Python. No value of it makes a file run code. */
  weightsOnly?: boolean;
}

/** A file's pickle, and how to get at each storage that it refers to. */
interface Contents {
  pickle: Pickle;
  records: Map<string, StorageRecord>;
  read(record: StorageRecord): Promise<Tensor>;
}

function recordsOf(pickle: Pickle): Map<string, StorageRecord> {
  checkGlobals(pickle);
  const records = new Map<string, StorageRecord>();
  for (const record of pickle.persistentIds.map(storageRecordOf)) {
    const { dtype, count } = records.get(record.key) ?? record;
    if (dtype !== record.dtype || count !== record.count)
      throw new FormatError(`it describes storage ${describe(record.key)} in two ways`);
    records.set(record.key, record);
  }
  return records;
}

function tooLarge(): FormatError {
  return new FormatError(`what it holds besides tensors takes more than ${MOST_PICKLE_BYTES} bytes`);
}

async function openArchive(file: InputFile, mmap: boolean): Promise<Contents> {
  const archive = await Archive.open(file);
  if (archive.has("constants.pkl")) throw new FormatError("it is a TorchScript module");
  if (archive.sizeOf("data.pkl") > MOST_PICKLE_BYTES) throw tooLarge();
  if (archive.has("byteorder") && archive.sizeOf("byteorder") !== "little".length)
    throw new FormatError("it was saved on a big-endian machine. Load it in Python, and save it again");
  const pickle = unpickle(await archive.read("data.pkl"));
  const records = recordsOf(pickle);
  for (const { key, dtype, count } of records.values()) {
    const [needed, held] = [byteCount(dtype, [count]), archive.sizeOf(`data/${key}`)];
    if (needed !== held)
      throw new FormatError(`storage ${describe(key)} claims ${needed} bytes, and has ${held}`);
  }
  return { pickle, records, read: ({ key, dtype }) => archive.readTensor(`data/${key}`, dtype, mmap) };
}

/** Only reading a pickle tells its length, so this tries with more and more of the file. */
async function unpickleAt(file: InputFile, position: number): Promise<Pickle> {
  const most = Math.min(file.size - position, MOST_PICKLE_BYTES);
  for (let length = 2 ** 16; ; length *= 8) {
    try {
      return unpickle(await file.read(position, Math.min(length, most)));
    } catch (error) {
      if (!(error instanceof CutShort)) throw error;
      if (length >= most) throw most === MOST_PICKLE_BYTES ? tooLarge() : error;
    }
  }
}

/** Five pickles: a mark, a version, the machine, the value and the storages' keys. Then each count and its elements. */
async function openLegacy(file: InputFile, mmap: boolean): Promise<Contents> {
  let position = 0;
  const next = async () => {
    const pickle = await unpickleAt(file, position);
    position += pickle.length;
    return pickle;
  };
  const mark = await next();
  checkGlobals(mark);
  if (mark.value !== LEGACY_MAGIC) throw new FormatError("it is a pickle that torch.save() did not write");
  await next();
  await next();
  const pickle = await next();
  const records = recordsOf(pickle);
  const keys = (await next()).value;

  const positions = new Map<string, number>();
  for (const key of Array.isArray(keys) ? keys : []) {
    const record = positions.has(key) ? undefined : records.get(key);
    if (!record) throw new FormatError(`it lists the unknown storage ${describe(key)}`);
    const stored = (await file.read(position, 8)).readBigUInt64LE();
    if (stored !== BigInt(record.count))
      throw new FormatError(`storage ${describe(key)} claims ${record.count} elements, and has ${stored}`);
    const length = byteCount(record.dtype, [record.count]);
    file.checkRange(position + 8, length);
    positions.set(key, position + 8);
    position += 8 + length;
  }
  if (positions.size < records.size) throw new FormatError("it lacks some of its storages");
  const read = ({ key, dtype, count }: StorageRecord) =>
    file.tensor({ name: key, position: positions.get(key)!, dtype, shape: [count] }, mmap);
  return { pickle, records, read };
}

function checkIsHere(device: string): void {
  if (device === "cpu" || (isDevice(device) && Number(device.split(":")[1] ?? 0) < deviceCount())) return;
  throw new FormatError(
    `it was saved from the device ${describe(device)}, which is not here. Pass { mapLocation: "cpu" }`,
  );
}

async function loadFile(file: InputFile, { mapLocation, mmap = false }: LoadOptions): Promise<unknown> {
  const start = (await file.read(0, 2)).toString("latin1");
  if (start !== "PK" && !start.startsWith("\x80"))
    throw new FormatError("it is neither a zip archive nor a pickle");
  const contents = await (start === "PK" ? openArchive : openLegacy)(file, mmap);
  if (!mapLocation) for (const { device } of contents.records.values()) checkIsHere(device);

  const storages = new Map<string, Tensor>();
  for (const record of contents.records.values())
    storages.set(record.key, (await contents.read(record)).to(mapLocation ?? record.device));
  return rebuild(contents.pickle, storages);
}

/**
 * Reads what `torch.save()` wrote, here or in Python: tensors and plain data, nested in any way. It runs no code.
 *
 * @param path A file, a Hugging Face folder of .bin shards, or their index.
 * @param options `mapLocation` is the device for all tensors. With `mmap` their bytes stay in the file, and are read
 *   as they are used.
 *
 * @example
 * const state = await torch.load("state.pt", { mapLocation: "cpu" });
 * model.loadStateDict(state.model);
 */
export async function load<Value = Untyped>(path: string | URL, options: LoadOptions = {}): Promise<Value> {
  const checks = { mapLocation: orNull(checkDevice), mmap: checkBoolean, weightsOnly: checkBoolean };
  const checked = readOptions("load()", options, checks);
  const read = (shard: string) => withFile(shard, LOADER, (file) => loadFile(file, checked));
  return (await readShards(toPath("path", path), LOADER, read)) as Value;
}
