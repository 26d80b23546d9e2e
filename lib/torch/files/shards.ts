// A Hugging Face model's folder: one file of weights, or shards and an index that says which tensor is in which.

import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { describe } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { FormatError, type Loader, refusal, withFile } from "./input.js";

const MOST_INDEX_BYTES = 100_000_000;
const INDEX = /index[^/]*\.json$/;
const SHARD = /-\d+-of-\d+\.\w+$/;

export interface ShardedLoader extends Loader {
  /** What `save_pretrained` calls the weights when they are in one file. */
  fileName: string;
}

/** In the order in which transformers looks, and then whatever leaves no doubt. */
function chooseIn(folder: string, loader: ShardedLoader): string {
  const { fileName } = loader;
  const extension = fileName.slice(fileName.lastIndexOf("."));
  const names = readdirSync(folder).sort();
  const usual = [fileName, `${fileName}.index.json`].find((name) => names.includes(name));
  if (usual) return join(folder, usual);

  const indexes = names.filter((name) => name.endsWith(`${extension}.index.json`));
  const found = indexes.length > 0 ? indexes : names.filter((name) => name.endsWith(extension));
  if (found.some((name) => SHARD.test(name)))
    throw refusal(folder, loader, `it has shards, but not their index, ${fileName}.index.json`);
  if (found.length === 1 && found[0] !== "training_args.bin") return join(folder, found[0]!);
  const choice = found.length > 1 ? `. Give the path of one of ${describe(found)}` : "";
  throw refusal(folder, loader, `it is a folder with no ${fileName}${choice}`);
}

/** The names of the tensors in each shard, by the shard's path. */
function readIndex(path: string, loader: Loader): Promise<Map<string, string[]>> {
  return withFile(path, loader, async (file) => {
    if (file.size > MOST_INDEX_BYTES) throw new FormatError(`an index may have ${MOST_INDEX_BYTES} bytes`);
    const text = (await file.read(0, file.size)).toString();
    let places: unknown;
    try {
      places = (JSON.parse(text) as { weight_map?: unknown }).weight_map;
    } catch {
      throw new FormatError("it is named as an index, but is not JSON");
    }
    if (!isRecord(places)) throw new FormatError('it is named as an index, but has no "weight_map"');
    const shards = new Map<string, string[]>();
    for (const [name, shard] of Object.entries(places)) {
      if (typeof shard !== "string" || isAbsolute(shard) || shard.split("/").includes(".."))
        throw new FormatError(`it puts ${describe(name)} in ${describe(shard)}, which is not in its folder`);
      const shardPath = join(dirname(path), shard);
      if (!shards.has(shardPath) && !existsSync(shardPath))
        throw new FormatError(`its shard ${describe(shard)} is missing. Download the whole folder`);
      if (!shards.has(shardPath)) shards.set(shardPath, []);
      shards.get(shardPath)!.push(name);
    }
    return shards;
  });
}

/** The one file that `path` stands for, or its shards. `path` is a file, a folder or an index. */
export async function findShards(
  path: string,
  loader: ShardedLoader,
): Promise<string | Map<string, string[]>> {
  const file = statSync(path).isDirectory() ? chooseIn(path, loader) : path;
  return INDEX.test(file) ? readIndex(file, loader) : file;
}

/** What `read` gives for the file that `path` stands for, or for all of its shards as one object. */
export async function readShards<State>(
  path: string,
  loader: ShardedLoader,
  read: (file: string) => Promise<State>,
): Promise<State> {
  const shards = await findShards(path, loader);
  if (typeof shards === "string") return read(shards);
  const merged = new Map<string, unknown>();
  for (const [shard, names] of shards) {
    const state = await read(shard);
    const held = new Map(isRecord(state) ? Object.entries(state) : []);
    for (const [name, value] of held) if (!merged.has(name)) merged.set(name, value);
    for (const name of names) {
      if (!held.has(name))
        throw refusal(shard, loader, `it lacks ${describe(name)}, which the index puts there`);
      merged.set(name, held.get(name));
    }
  }
  return Object.fromEntries(merged) as State;
}
