// Loading a state dictionary: every key and shape is checked before any value is written.

import { addon } from "../../addon/addon.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { isObject } from "../../support/validation/records.js";
import { warnOnce } from "../../support/validation/warnings.js";
import { noGrad } from "../grad-mode.js";
import { collectAll } from "../memory.js";
import { checkTensor, type Tensor } from "../tensor.js";
import { identityOf, storageIdOf } from "../views.js";
import { setData } from "./parameter.js";

export type StateDict = Record<string, Tensor>;

export interface IncompatibleKeys {
  missingKeys: string[];
  unexpectedKeys: string[];
}

export function checkStateDict(state: unknown): asserts state is StateDict {
  if (!isObject(state) || "then" in state) {
    throw invalidArgument("the state", "an object of tensors, as stateDict() gives", state);
  }
  for (const [key, value] of Object.entries(state)) checkTensor(`"${key}" in the state`, value);
}

function listKeys(label: string, keys: string[]): string[] {
  if (keys.length === 0) return [];
  const shown = keys.slice(0, 20).map((key) => JSON.stringify(key));
  return [`${label}: ${shown.join(", ")}${keys.length > 20 ? ` and ${keys.length - 20} more` : ""}.`];
}

function adviceFor(keys: string[], state: StateDict): string[] {
  const has = (key: string) => Object.hasOwn(state, key);
  if (keys.some(has)) return ["Pass { strict: false } to load only the keys that match."];
  if (keys.some((key) => has(`module.${key}`))) {
    return ["The state is a DistributedDataParallel's. Load it into one, or save ddp.module.stateDict()."];
  }
  return keys.some((key) => has(key.replace(/^module\./, ""))) ? ["Load it into this model's .module."] : [];
}

/** The keys of `targets`, with those of one tied tensor together. */
function tiedGroups(targets: StateDict): string[][] {
  const group = (keys: string[], by: (tensor: Tensor) => unknown) => {
    const groups = new Map<unknown, string[]>();
    for (const key of keys) {
      const id = by(targets[key]!);
      if (!groups.has(id)) groups.set(id, []);
      groups.get(id)!.push(key);
    }
    return [...groups.values()];
  };
  // By storage first, which is far cheaper to ask for.
  return group(Object.keys(targets), storageIdOf).flatMap((keys) =>
    keys.length > 1 ? group(keys, identityOf) : [keys],
  );
}

function warnIfUntied(keys: string[], state: StateDict): void {
  const last = state[keys.at(-1)!]!;
  const differs = (value: Tensor) => identityOf(value) !== identityOf(last) && !value.to(last).equal(last);
  const other = keys.slice(0, -1).find((key) => differs(state[key]!));
  if (other === undefined) return;
  warnOnce(
    `"${other}" and "${keys.at(-1)}" are tied in the model, but differ in the state. Both get the second's values.`,
  );
}

/** Points each of `holders` that is one of the targets at its source's memory. */
function assign(pairs: [target: Tensor, source: Tensor][], holders: Tensor[]): void {
  const sources = new Map<string, Tensor>();
  const taken = new Set<string>();
  for (const [target, source] of pairs) {
    // Weights that are tied only in the state must not become so here, and an expanded tensor cannot be written to.
    const needsCopy = taken.has(identityOf(source)) || source.stride().includes(0);
    taken.add(identityOf(source));
    sources.set(identityOf(target), needsCopy ? source.clone() : source.resolveConj());
  }
  const unheld = new Set(sources.keys());
  for (const [holder, identity] of holders.map((each) => [each, identityOf(each)] as const)) {
    const source = sources.get(identity);
    if (!source) continue;
    if (holder.isLeaf && (holder.dtype !== source.dtype || holder.device !== source.device))
      holder.grad = null;
    setData(holder, source.detach());
    unheld.delete(identity);
  }
  // An overridden stateDict() may give views of its parameters.
  for (const [target, source] of pairs) if (unheld.has(identityOf(target))) target.copy_(source);
}

/** After assigning: dropped views of the old weights, and then the allocator, would keep their memory. */
export function releaseReplaced(): void {
  collectAll();
  addon.trimMemory();
}

function problemsOfAssigning(keys: string[], targets: StateDict, state: StateDict): string[] {
  const isReal = ({ dtype }: Tensor) => /float|complex/.test(dtype);
  return keys
    .filter((key) => isReal(targets[key]!) && !isReal(state[key]!))
    .map((key) => `"${key}" is ${state[key]!.dtype} in the state, which cannot be assigned to floats.`);
}

/** With `holders`, the module's parameters and buffers, the state's tensors are assigned and not copied. */
export function loadState(
  owner: string,
  targets: StateDict,
  state: StateDict,
  strict: boolean,
  holders?: Tensor[],
): IncompatibleKeys {
  checkStateDict(state);
  const keys = Object.keys(targets);
  const has = (key: string) => Object.hasOwn(state, key);
  const shared = keys.filter(has);
  // Hugging Face stores tied weights under one of their names, and older checkpoints have no count of batches.
  const groups = tiedGroups(targets).filter((group) => group.some(has));
  const covered = new Set(groups.flat());
  const missingKeys = keys.filter(
    (key) => !covered.has(key) && !has(key.replace(/num_batches_tracked$/, "running_mean")),
  );
  const unexpectedKeys = Object.keys(state).filter((key) => !Object.hasOwn(targets, key));

  const problems = shared.flatMap((key) => {
    const [found, needed] = [state[key]!.shape.join(", "), targets[key]!.shape.join(", ")];
    return found === needed
      ? []
      : [`"${key}" has shape [${found}] in the state, but [${needed}] in the model.`];
  });
  if (holders) problems.push(...problemsOfAssigning(shared, targets, state));
  if (strict && missingKeys.length + unexpectedKeys.length > 0) {
    problems.push(
      ...listKeys("Missing keys", missingKeys),
      ...listKeys("Unexpected keys", unexpectedKeys),
      ...adviceFor(keys, state),
    );
  }
  if (problems.length > 0) {
    throw new Error(
      [`The state does not fit this ${owner}, so nothing was loaded.`, ...problems].join("\n  "),
    );
  }
  const pairs = groups.map((group): [Tensor, Tensor] => {
    const given = group.filter(has);
    warnIfUntied(given, state);
    return [targets[given.at(-1)!]!, state[given.at(-1)!]!];
  });
  noGrad(() =>
    holders ? assign(pairs, holders) : pairs.forEach(([target, source]) => target.copy_(source)),
  );
  return { missingKeys, unexpectedKeys };
}
