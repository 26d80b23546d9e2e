import * as torch from "torch-distributor/torch";
import { nn, type Tensor } from "torch-distributor/torch";

/** How many characters the model sees at once. */
export const context = 32;
const width = 64;

/** Predicts each next character from those before it. */
export class CharTransformer extends nn.Module {
  characters: nn.Embedding;
  positions = new nn.Parameter(torch.zeros([context, width]));
  blocks: nn.TransformerEncoderLayer[];
  norm = new nn.LayerNorm(width);
  head: nn.Linear;

  constructor(alphabetSize: number, dropout = 0.1) {
    super();
    const options = { dropout, batchFirst: true, normFirst: true };
    this.blocks = [0, 1].map(() => new nn.TransformerEncoderLayer(width, 4, 4 * width, options));
    this.characters = new nn.Embedding(alphabetSize, width);
    this.head = new nn.Linear(width, alphabetSize, { bias: false });
    this.head.weight = nn.init.normal_(this.characters.weight, { std: 0.1 });
  }

  /** From tokens `[batch, length]` to logits `[batch, length, alphabet]`. */
  forward(tokens: Tensor): Tensor {
    let hidden = this.characters.forward(tokens).add(this.positions.narrow(0, 0, tokens.size(1)));
    for (const block of this.blocks) hidden = block.forward(hidden, { isCausal: true });
    return this.head.forward(this.norm.forward(hidden));
  }

  /** Continues `prompt` by `count` tokens, drawn one at a time. */
  generate(prompt: number[], count: number): number[] {
    const tokens = [...prompt];
    while (tokens.length < prompt.length + count) {
      const recent = torch.tensor([tokens.slice(-context)], { dtype: "int64" });
      const chances = torch.noGrad(() => this.forward(recent).select(1, -1).softmax(1));
      tokens.push(chances.multinomial(1).item());
    }
    return tokens;
  }
}
