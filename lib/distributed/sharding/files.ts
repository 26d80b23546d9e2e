import { existsSync, mkdirSync } from "node:fs";
import { invalidArgument } from "../../support/validation/arguments.js";
import { toPath } from "../../support/validation/path.js";
import { isRecord } from "../../support/validation/records.js";
import { saveNow } from "../../torch/files/output.js";
import { cat } from "../../torch/generated/functions.js";
import { Module, parametersByKey } from "../../torch/nn/module.js";
import { withShards } from "../../torch/nn/shards.js";
import type { StateDict } from "../../torch/nn/state.js";
import { Optimizer } from "../../torch/optim/optimizer.js";
import { loadSafetensors } from "../../torch/safetensors/load.js";
import { writeSafetensors } from "../../torch/safetensors/save.js";
import type { Tensor } from "../../torch/tensor.js";
import { getDefaultGroup } from "../init.js";
import { shardOf } from "./fully-shard.js";
import { rankFile, readIndex, type ShardIndex, writeIndex } from "./index-file.js";
import type { ShardedParameter } from "./parameter.js";
import { rowsOfRank, withRowDimension } from "./rows.js";

interface Stateful {
  stateDict(): StateDict;
  loadStateDict(state: StateDict): unknown;
}

/** By a name of your choice: a model, an optimizer, a scheduler, or anything else with a `stateDict()`. */
type Parts = Record<string, Stateful | undefined>;

function listParts(parts: Parts): [name: string, part: Stateful][] {
  if (!isRecord(parts as unknown))
    throw invalidArgument("the parts", "an object such as { model, optimizer }", parts);
  return Object.entries(parts).flatMap(([name, part]): [string, Stateful][] => {
    if (part === undefined) return [];
    if (name.includes("/")) throw invalidArgument("a part's name", "free of slashes", name);
    if (typeof part?.stateDict !== "function")
      throw invalidArgument(name, "something with a stateDict()", part);
    return [[name, part]];
  });
}

/** Gives a function from a key of the part's state to the sharded parameter whose rows that tensor has, if any. */
function shardsIn(part: Stateful): (key: string) => ShardedParameter | undefined {
  if (part instanceof Module) {
    const parameters = new Map(parametersByKey(part));
    return (key) => (parameters.has(key) ? shardOf(parameters.get(key)!) : undefined);
  }
  const params = part instanceof Optimizer ? part.paramGroups.flatMap((group) => group.params) : [];
  return (key) => {
    const param = params[Number(/^state\.(\d+)\.(?!step$)/.exec(key)?.[1])];
    return param && shardOf(param);
  };
}

function save(given: string | URL, parts: Parts): void {
  const folder = toPath("folder", given);
  const entries = listParts(parts).flatMap(([name, part]) => {
    const shardAt = shardsIn(part);
    const state = withShards(() => part.stateDict());
    const isModel = part instanceof Module;
    return Object.entries(state).map(([key, tensor]) => ({
      key: `${name}/${key}`,
      tensor,
      shard: shardAt(key),
      isModel,
    }));
  });
  const groups = new Set(entries.flatMap(({ shard }) => shard?.group ?? []));
  if (groups.size > 1)
    throw new TypeError("saveSharded() takes parts that are sharded over one process group.");
  const { rank, worldSize } = [...groups][0] ?? getDefaultGroup() ?? { rank: 0, worldSize: 1 };

  const [tensors, own]: [ShardIndex["tensors"], StateDict] = [{}, {}];
  const firstKeys = new Map<ShardedParameter, string>();
  for (const { key, tensor, shard, isModel } of entries) {
    const sameAs = shard && isModel ? firstKeys.get(shard) : undefined;
    if (shard && isModel && !sameAs) firstKeys.set(shard, key);
    tensors[key] = { shape: shard && [...shard.shape], sameAs };
    if (shard ? !sameAs : rank === 0) own[key] = tensor;
  }
  mkdirSync(folder, { recursive: true });
  writeSafetensors(rankFile(folder, rank, worldSize), own, {});
  writeIndex(folder, { worldSize, tensors });
}

/**
 * Writes this rank's share of a sharded model, and of its optimizer. It waits for no other rank. To make one
 * checkpoint of all ranks' folders, pass each to `report()` with `sharded`.
 *
 * @param folder Where to write. It is made if it is missing.
 * @param parts Anything with a `stateDict()`, under names of your choice.
 *
 * @example
 * await saveSharded(folder, { model, optimizer });
 * await report({ step }, { checkpoint: folder, sharded: true });
 */
export function saveSharded(folder: string | URL, parts: Parts): Promise<void> {
  return saveNow("saveSharded()", () => save(folder, parts));
}

/** Reads tensors from the files of a folder. They are mapped, so only the rows that are used are read. */
class SavedShards {
  readonly #files = new Map<number, StateDict>();

  constructor(
    readonly folder: string,
    readonly index: ShardIndex,
  ) {}

  /** The rows that `shard` has on this rank, or with no shard the whole tensor. */
  async read(given: string, shard: ShardedParameter | undefined): Promise<Tensor> {
    const { worldSize, tensors } = this.index;
    const { shape, sameAs: key = given } = tensors[given]!;
    const whole = shape ? undefined : await this.#tensorOf(0, key);
    const saved = shape ?? whole!.shape;
    if (shard && shard.shape.join() !== saved.join())
      throw new Error(
        `"${given}" has shape [${saved.join(", ")}] in ${this.folder}, but [${shard.shape.join(", ")}] here.`,
      );
    if (whole) return shard ? shard.rowsOf(whole) : whole;

    const wanted = shard
      ? rowsOfRank(saved, shard.group.rank, shard.group.worldSize)
      : rowsOfRank(saved, 0, 1);
    const pieces: Tensor[] = [];
    for (let rank = 0; rank < worldSize; rank++) {
      const held = rowsOfRank(saved, rank, worldSize);
      const start = Math.max(wanted.start, held.start);
      const count = Math.min(wanted.start + wanted.count, held.start + held.count) - start;
      // A rank that gets no rows still needs a tensor of the right kind.
      if (count <= 0 && (wanted.count > 0 || rank > 0)) continue;
      const piece = await this.#tensorOf(rank, key);
      if (piece.shape.join() !== withRowDimension(saved).with(0, held.count).join())
        throw new Error(
          `${rankFile(this.folder, rank, worldSize)} does not belong with its folder's index: "${key}" has another shape.`,
        );
      pieces.push(count > 0 ? piece.narrow(0, start - held.start, count) : piece.narrow(0, 0, 0));
    }
    const rows = pieces.length === 1 ? pieces[0]! : cat(pieces);
    return shard ? rows : rows.view(saved);
  }

  async #tensorOf(rank: number, key: string): Promise<Tensor> {
    const path = rankFile(this.folder, rank, this.index.worldSize);
    if (!existsSync(path))
      throw new Error(
        `${path} is missing. Every rank must call saveSharded(), and report its folder with { sharded: true }.`,
      );
    if (!this.#files.has(rank)) this.#files.set(rank, await loadSafetensors(path, { mmap: true }));
    const file = this.#files.get(rank)!;
    if (!Object.hasOwn(file, key))
      throw new Error(`${path} does not belong with its folder's index: it lacks "${key}".`);
    return file[key]!;
  }
}

/**
 * Loads what `saveSharded()` wrote. The number of ranks may have changed, and the model need not be sharded at all.
 *
 * @param folder A folder with the files of all the ranks that saved, such as a checkpoint.
 * @param parts What to load into, under the names that they were saved with.
 *
 * @example
 * const latest = getCheckpoint();
 * if (latest) await loadSharded(latest, { model, optimizer });
 */
export async function loadSharded(folder: string | URL, parts: Parts): Promise<void> {
  const path = toPath("folder", folder);
  const saved = new SavedShards(path, await readIndex(path));
  const keys = Object.keys(saved.index.tensors);
  const states: [Stateful, StateDict][] = [];
  for (const [name, part] of listParts(parts)) {
    const own = keys.filter((key) => key.startsWith(`${name}/`));
    const names = [...new Set(keys.map((key) => key.split("/")[0]))];
    if (own.length === 0) throw new Error(`${path} has nothing named "${name}". It has ${names.join(", ")}.`);
    const [shardAt, state]: [ReturnType<typeof shardsIn>, StateDict] = [shardsIn(part), {}];
    for (const key of own) {
      const inner = key.slice(name.length + 1);
      state[inner] = await saved.read(key, shardAt(inner));
    }
    states.push([part, state]);
  }
  for (const [part, state] of states) part.loadStateDict(state);
}
