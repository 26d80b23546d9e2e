// Loading a state dictionary: every key and shape is checked before any value is written.

import { invalidArgument } from "../../support/validation/arguments.js";
import { isObject } from "../../support/validation/records.js";
import { noGrad } from "../grad-mode.js";
import { checkTensor, type Tensor } from "../tensor.js";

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

export function loadState(
  owner: string,
  targets: StateDict,
  state: StateDict,
  strict: boolean,
): IncompatibleKeys {
  checkStateDict(state);
  const keys = Object.keys(targets);
  const shared = keys.filter((key) => Object.hasOwn(state, key));
  const missingKeys = keys.filter((key) => !Object.hasOwn(state, key));
  const unexpectedKeys = Object.keys(state).filter((key) => !Object.hasOwn(targets, key));

  const problems = shared.flatMap((key) => {
    const [found, needed] = [state[key]!.shape.join(", "), targets[key]!.shape.join(", ")];
    return found === needed
      ? []
      : [`"${key}" has shape [${found}] in the state, but [${needed}] in the model.`];
  });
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
  noGrad(() => shared.forEach((key) => targets[key]!.copy_(state[key]!)));
  return { missingKeys, unexpectedKeys };
}
