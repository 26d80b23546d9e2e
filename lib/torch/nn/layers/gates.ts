// What the recurrent layers and their cells share.

import { invalidArgument } from "../../../support/validation/arguments.js";
import { count, flag, oneOf, factorySettings } from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import { uniform_ } from "../init.js";
import type { Module } from "../module.js";

export const gateCounts = { rnn_tanh: 1, rnn_relu: 1, gru: 3, lstm: 4 };

/** Also the name of the ATen operator. */
export type Mode = keyof typeof gateCounts;

export const sized = { inputSize: count, hiddenSize: count };
export const biased = { bias: flag(true), ...factorySettings };
export const nonlinearity = oneOf("tanh", "relu");

export function resetGates(module: Module, hiddenSize: number): void {
  const bound = 1 / Math.sqrt(hiddenSize);
  for (const parameter of module.parameters()) uniform_(parameter, -bound, bound);
}

export function statePair(state: readonly Tensor[] | null | undefined): (Tensor | null)[] {
  if (state === null || state === undefined) return [null, null];
  if (Array.isArray(state) && state.length === 2) return state;
  throw invalidArgument("an LSTM's state", "a pair, [hidden, cell]", state);
}
