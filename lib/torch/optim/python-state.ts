// The state_dict() of an optimizer in Python, as torch.load() gives it, in our flat form.

import { describe } from "../../support/validation/arguments.js";
import { isRecord } from "../../support/validation/records.js";
import { tensor } from "../from-js.js";
import type { StateDict } from "../nn/state.js";
import { isTensor } from "../tensor.js";
import { saveFields, stateMismatch, versioned } from "./saved.js";

export interface PythonState {
  /** By the numbers in each group's `params`. It is an object when it is empty, or was keyed by strings. */
  state: Map<number, object> | object;
  param_groups: { params: number[]; [option: string]: unknown }[];
}

export function isPythonState(state: unknown): state is PythonState {
  if (!isRecord(state) || !Array.isArray(state.param_groups)) return false;
  return state.state instanceof Map || isRecord(state.state);
}

export function flatten(owner: string, { state, param_groups: groups }: PythonState): StateDict {
  const flat = versioned({});
  for (const [index, group] of groups.entries()) {
    if (!Array.isArray(group?.params)) throw stateMismatch(owner, `Its group ${index} has no "params".`);
    if (owner === "Adam" && group.decoupled_weight_decay && group.weight_decay !== 0)
      throw stateMismatch(owner, "Its weight decay is decoupled. Load it into an AdamW.");
    const { params, lr, ...options } = group;
    // PyTorch before 1.11 had no `maximize`.
    const fields = { maximize: false, ...options, lr: isTensor(lr) ? lr.item() : lr, size: params.length };
    Object.assign(flat, saveFields(`param_groups.${index}.`, fields));
  }
  const places = new Map(groups.flatMap(({ params }) => params).map((id, place) => [String(id), place]));
  for (const [id, values] of state instanceof Map
    ? (state as Map<unknown, unknown>)
    : Object.entries(state)) {
    const place = places.get(String(id));
    if (place === undefined || !isRecord(values))
      throw stateMismatch(owner, `Its "state" has ${describe(id)}, which is not one of its parameters.`);
    for (const [name, value] of Object.entries(values)) {
      // A step was once a number, and a momentum that is not in use may be None.
      if (value !== null) flat[`state.${place}.${name}`] = isTensor(value) ? value : tensor(value as number);
    }
  }
  return flat;
}
