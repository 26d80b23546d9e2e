import { operator } from "../../dispatch/operator.js";
import { readSettings, type Trailing, type Values } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";
import { checkShape } from "../sizes.js";
import { biased, gateCounts, type Mode, nonlinearity, resetGates, sized, statePair } from "./gates.js";

const aten = Object.fromEntries(Object.keys(gateCounts).map((mode) => [mode, operator(`${mode}_cell`)]));

const gated = { ...sized, ...biased };
const plain = { ...gated, nonlinearity };

type Order = ["inputSize", "hiddenSize", "bias"];

/** One step of a recurrent layer. */
abstract class Cell extends Module {
  readonly inputSize: number;
  readonly hiddenSize: number;
  weightIh: Parameter;
  weightHh: Parameter;
  biasIh: Parameter | null;
  biasHh: Parameter | null;

  constructor(
    readonly mode: Mode,
    { inputSize, hiddenSize, bias, ...where }: Values<typeof gated>,
  ) {
    super();
    this.inputSize = inputSize;
    this.hiddenSize = hiddenSize;
    const rows = gateCounts[mode] * hiddenSize;
    this.weightIh = emptyParameter([rows, inputSize], where);
    this.weightHh = emptyParameter([rows, hiddenSize], where);
    this.biasIh = bias ? emptyParameter([rows], where) : null;
    this.biasHh = bias ? emptyParameter([rows], where) : null;
    this.resetParameters();
  }

  resetParameters(): void {
    resetGates(this, this.hiddenSize);
  }

  protected run(input: Tensor, states: (Tensor | null | undefined)[]): Tensor[] {
    checkTensor("the input", input);
    if (input.ndim === 1) {
      const next = this.run(
        input.unsqueeze(0),
        states.map((state) => state?.unsqueeze(0)),
      );
      return next.map((state) => state.squeeze(0));
    }
    checkShape("the input", input, [null, this.inputSize]);
    const shape = [input.size(0), this.hiddenSize];
    const current = states.map((state) => state ?? input.newZeros(shape));
    for (const state of current) checkShape("the hidden state", state, shape);
    const { mode, weightIh, weightHh, biasIh, biasHh } = this;
    const next = aten[mode]!(
      input,
      mode === "lstm" ? current : current[0],
      weightIh,
      weightHh,
      biasIh,
      biasHh,
    );
    return [next as Tensor | Tensor[]].flat();
  }
}

abstract class OneStateCell extends Cell {
  forward(input: Tensor, hidden?: Tensor | null): Tensor {
    return this.run(input, [hidden])[0]!;
  }
}

export class RNNCell extends OneStateCell {
  constructor(...args: Trailing<typeof plain, Order>) {
    const options = readSettings("RNNCell", plain, args);
    super(`rnn_${options.nonlinearity}`, options);
  }
}

export class GRUCell extends OneStateCell {
  constructor(...args: Trailing<typeof gated, Order>) {
    super("gru", readSettings("GRUCell", gated, args));
  }
}

export class LSTMCell extends Cell {
  constructor(...args: Trailing<typeof gated, Order>) {
    super("lstm", readSettings("LSTMCell", gated, args));
  }

  forward(
    input: Tensor,
    state?: readonly [hidden: Tensor, cell: Tensor] | null,
  ): [hidden: Tensor, cell: Tensor] {
    return this.run(input, statePair(state)) as [Tensor, Tensor];
  }
}
