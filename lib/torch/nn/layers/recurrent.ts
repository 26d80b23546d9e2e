import { operator } from "../../dispatch/operator.js";
import { noGrad } from "../../grad-mode.js";
import { flag, integer, readSettings, real, type Trailing, type Values } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";
import { checkShape } from "../sizes.js";
import { PackedSequence } from "../utils/rnn.js";
import { biased, gateCounts, type Mode, nonlinearity, resetGates, sized, statePair } from "./gates.js";

const aten = Object.fromEntries(Object.keys(gateCounts).map((mode) => [mode, operator(mode)]));
const [suitsCudnn, flattenForCudnn] = [
  operator("cudnn_is_acceptable"),
  operator("_cudnn_rnn_flatten_weight"),
];
const cudnnModes: Record<Mode, number> = { rnn_relu: 0, rnn_tanh: 1, lstm: 2, gru: 3 };

const stacked = { ...sized, numLayers: integer(1, 1) };
const flow = { batchFirst: flag(false), dropout: real(0, 0, 1), bidirectional: flag(false) };
const gated = { ...stacked, ...biased, ...flow };
const plain = { ...gated, nonlinearity };

type Order = ["inputSize", "hiddenSize", "numLayers"];
type Sequence = Tensor | PackedSequence;
type Like<Input> = Input extends Tensor ? Tensor : PackedSequence;
type WeightName = `${"weight" | "bias"}${"Ih" | "Hh"}L${string}`;

abstract class Recurrent extends Module {
  /** `weightIhL0`, `biasHhL1Reverse` and so on. */
  [name: WeightName]: Parameter;
  readonly inputSize: number;
  readonly hiddenSize: number;
  readonly numLayers: number;
  readonly bias: boolean;
  readonly batchFirst: boolean;
  readonly bidirectional: boolean;
  dropout: number;

  constructor(
    readonly mode: Mode,
    options: Values<typeof gated>,
  ) {
    super();
    this.inputSize = options.inputSize;
    this.hiddenSize = options.hiddenSize;
    this.numLayers = options.numLayers;
    this.bias = options.bias;
    this.batchFirst = options.batchFirst;
    this.bidirectional = options.bidirectional;
    this.dropout = options.dropout;
    for (const [name, shape] of this.layout()) this[name] = emptyParameter(shape, options);
    this.resetParameters();
    this.flattenParameters();
  }

  resetParameters(): void {
    resetGates(this, this.hiddenSize);
  }

  /** Lays the weights out in one block, which cuDNN would otherwise copy them into at each call. `to()` calls it. */
  flattenParameters(): void {
    const weights = this.weights();
    const { dtype, device } = weights[0]!;
    const suits = (weight: Tensor) =>
      weight.dtype === dtype && weight.device === device && suitsCudnn(weight);
    if (!weights.every(suits) || new Set(weights).size < weights.length) return;
    const { bias, inputSize, mode, hiddenSize, numLayers, batchFirst, bidirectional } = this;
    const sizes = [bias ? 4 : 2, inputSize, cudnnModes[mode], hiddenSize, 0, numLayers];
    noGrad(() => flattenForCudnn(weights, ...sizes, batchFirst, bidirectional));
  }

  protected override _moved(): void {
    this.flattenParameters();
  }

  /** Gives the output and the final states. A state that is left out starts as zeros. */
  protected run(input: Sequence, states: (Tensor | null | undefined)[]): [Sequence, ...Tensor[]] {
    if (input instanceof PackedSequence) return this.runPacked(input, states);
    checkTensor("the input", input);
    const batchDim = this.batchFirst ? 0 : 1;
    if (input.ndim === 2) {
      const [output, ...last] = this.run(
        input.unsqueeze(batchDim),
        states.map((state) => state?.unsqueeze(1)),
      );
      return [(output as Tensor).squeeze(batchDim), ...last.map((state) => state.squeeze(1))];
    }
    checkShape("the input", input, [null, null, this.inputSize]);
    const first = this.firstStates(states, input, input.size(batchDim));
    return aten[this.mode]!(input, ...this.operands(first), this.batchFirst) as [Tensor, ...Tensor[]];
  }

  private runPacked(input: PackedSequence, states: (Tensor | null | undefined)[]): [Sequence, ...Tensor[]] {
    const { data, batchSizes, sortedIndices, unsortedIndices } = input;
    checkShape("the packed data", data, [null, this.inputSize]);
    const reorder = (states: Tensor[], order: Tensor | null) =>
      order ? states.map((state) => state.indexSelect(1, order)) : states;
    const first = reorder(this.firstStates(states, data, batchSizes.select(0, 0).item()), sortedIndices);
    const [output, ...last] = aten[this.mode]!(data, batchSizes, ...this.operands(first)) as Tensor[];
    return [
      new PackedSequence(output!, batchSizes, sortedIndices, unsortedIndices),
      ...reorder(last, unsortedIndices),
    ];
  }

  /** libtorch's kernels trust the shapes of the states and the weights. */
  private firstStates(states: (Tensor | null | undefined)[], input: Tensor, batchSize: number): Tensor[] {
    const shape = [this.numLayers * (this.bidirectional ? 2 : 1), batchSize, this.hiddenSize];
    return states.map((state) => {
      if (state) checkShape("the hidden state", state, shape);
      return state ?? input.newZeros(shape);
    });
  }

  private operands(states: Tensor[]): unknown[] {
    const { mode, bias, numLayers, dropout, training, bidirectional } = this;
    const hidden = mode === "lstm" ? states : states[0];
    return [hidden, this.weights(), bias, numLayers, dropout, training, bidirectional];
  }

  private weights(): Tensor[] {
    return this.layout().map(([name, shape]) => {
      checkShape(name, this[name]!, shape);
      return this[name]!;
    });
  }

  private layout(): [WeightName, number[]][] {
    const rows = gateCounts[this.mode] * this.hiddenSize;
    const directions = this.bidirectional ? ["", "Reverse"] : [""];
    const layout: [WeightName, number[]][] = [];
    for (let layer = 0; layer < this.numLayers; layer++) {
      const inputs = layer === 0 ? this.inputSize : this.hiddenSize * directions.length;
      for (const direction of directions) {
        const suffix = `L${layer}${direction}` as const;
        layout.push([`weightIh${suffix}`, [rows, inputs]], [`weightHh${suffix}`, [rows, this.hiddenSize]]);
        if (this.bias) layout.push([`biasIh${suffix}`, [rows]], [`biasHh${suffix}`, [rows]]);
      }
    }
    return layout;
  }
}

abstract class OneState extends Recurrent {
  forward<Input extends Sequence>(
    input: Input,
    hidden?: Tensor | null,
  ): [output: Like<Input>, hidden: Tensor] {
    return this.run(input, [hidden]) as [Like<Input>, Tensor];
  }
}

export class RNN extends OneState {
  constructor(...args: Trailing<typeof plain, Order>) {
    const options = readSettings("RNN", plain, args);
    super(`rnn_${options.nonlinearity}`, options);
  }
}

export class GRU extends OneState {
  constructor(...args: Trailing<typeof gated, Order>) {
    super("gru", readSettings("GRU", gated, args));
  }
}

export class LSTM extends Recurrent {
  constructor(...args: Trailing<typeof gated, Order>) {
    super("lstm", readSettings("LSTM", gated, args));
  }

  forward<Input extends Sequence>(
    input: Input,
    state?: readonly [hidden: Tensor, cell: Tensor] | null,
  ): [output: Like<Input>, state: [hidden: Tensor, cell: Tensor]] {
    const [output, hidden, cell] = this.run(input, statePair(state));
    return [output as Like<Input>, [hidden!, cell!]];
  }
}
