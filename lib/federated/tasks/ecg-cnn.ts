/** Heartbeats of 187 readings in five classes, with convolutions, an LSTM and attention. */
import { cat, nn, type Tensor } from "../../torch/index.js";
import type { FederatedTask } from "../task.js";
import { BUILT_IN, type WithExtras } from "./built-in.js";
import { type Labelled, labelledSamples, lossAndAccuracy } from "./shared.js";

const { crossEntropy, maxPool1d, pad, silu } = nn.functional;

const READINGS = 187;
/** What two blocks leave of them. */
const POOLED_READINGS = 46;
const CHANNELS = 64;
const KERNEL = 5;
const CLASSES = 5;

class Block extends nn.Module {
  readonly convs: nn.Conv1d[];
  readonly norms = [0, 1, 2].map(() => new nn.BatchNorm1d(CHANNELS));

  constructor(inChannels: number) {
    super();
    this.convs = [inChannels, CHANNELS, CHANNELS].map(
      (channels) => new nn.Conv1d(channels, CHANNELS, KERNEL),
    );
  }

  forward(input: Tensor): Tensor {
    const activate = (x: Tensor, layer: number) => pad(silu(this.norms[layer]!.forward(x)), [KERNEL - 1, 0]);
    const first = this.convs[0]!.forward(input);
    const second = this.convs[1]!.forward(activate(first, 0));
    const third = this.convs[2]!.forward(activate(second, 1));
    return maxPool1d(activate(first.add(third), 2), 2);
  }
}

class EcgNet extends nn.Module {
  readonly blocks = new nn.Sequential(new Block(1), new Block(CHANNELS));
  readonly lstm = new nn.LSTM(POOLED_READINGS, CHANNELS, { batchFirst: true });
  readonly attention = new nn.Linear(CHANNELS, CHANNELS, { bias: false });
  readonly classifier = new nn.Linear(CHANNELS, CLASSES);

  /** Gives logits. FLUTE applies a softmax here and another in its loss, which slows learning. */
  forward(beats: Tensor): Tensor {
    // The LSTM steps over the channels.
    const [outputs, states] = this.lstm.forward(this.blocks.forward(beats));
    const weights = this.attention.forward(cat(states).transpose(0, 1)).tanh();
    return this.classifier.forward(weights.bmm(outputs).amax(1));
  }
}

/** FLUTE numbers its blocks and their layers from 1. */
function renameTensor(name: string): string {
  return name
    .replace(/^net\./, "")
    .replace(
      /^conv(\d)\.(conv|norm)[a-z]*_(\d)/,
      (_, block, kind, layer) => `blocks.${block - 1}.${kind}s.${layer - 1}`,
    )
    .replace(/^rnn_layer\.rnn_layer\b/, "lstm")
    .replace(/^attn\b/, "attention")
    .replace(/^fc\b/, "classifier");
}

export function ecgCnn(): WithExtras<FederatedTask<EcgNet, Labelled>> {
  return {
    model: () => new EcgNet(),
    loss: (model, [x, y]) => crossEntropy(model.forward(x), y),
    metrics: (model, [x, y]) => lossAndAccuracy(model.forward(x), y),
    dataset: (samples) => labelledSamples(samples, [1, READINGS]),
    [BUILT_IN]: { renameTensor },
  };
}
