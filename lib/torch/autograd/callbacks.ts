// The functions that autograd's graphs can call. native/napi/tensor/callbacks.hpp is the other half.

import { addon } from "../../addon/addon.js";
import type { Handle } from "../../addon/tensor-api.js";
import { afterEachRun } from "../../support/system/run-state.js";
import { handleOf, internal, Tensor } from "../tensor.js";
import { afterBackward, keepCallbackError } from "./backward.js";

/** Gives autograd a callback's result. After that, the callback may dispose of those tensors. */
export type Answer = (tensors?: readonly (Tensor | null)[], number?: number) => void;

export interface Callback {
  run(tensors: (Tensor | null)[], answer: Answer): void;
  /** Called when no graph can call it any more. */
  onRelease?(): void;
}

const callbacks = new Map<number, Callback>();
let nextId = 0;

const answer: Answer = (tensors = [], number) =>
  addon.answerCallback(
    tensors.map((tensor) => tensor && handleOf(tensor)),
    number,
  );

function dispatch(id: number, handles: (Handle | null)[]): void {
  try {
    const tensors = handles.map((handle) => (handle === null ? null : new Tensor(internal, handle)));
    afterBackward(forgetReleased);
    (callbacks.get(id) ?? { run: () => answer() }).run(tensors, answer);
  } catch (error) {
    keepCallbackError(error);
  }
}

export function forgetCallback(id: number): void {
  callbacks.get(id)?.onRelease?.();
  callbacks.delete(id);
}

export function forgetReleased(): void {
  for (const id of addon.takeReleasedCallbacks()) forgetCallback(id);
}

/** Gives the number by which the addon knows it. It is kept until the addon has released that. */
export function addCallback(callback: Callback): number {
  if (nextId === 0) addon.setCallbackDispatcher(dispatch);
  forgetReleased();
  callbacks.set(nextId, callback);
  return nextId++;
}

afterEachRun(forgetReleased);
