// Our attention and convolution beside libtorch's, up to the limits of what they take. No cell may be below 0.95.

import * as torch from "torch-distributor/torch";
import { nn, type Tensor } from "torch-distributor/torch";
import { speedup, summary, under } from "./support/settings.js";

interface Case {
  name: string;
  multiplyAdds: number;
  shapes: number[][];
  forward: (...inputs: Tensor[]) => Tensor;
}

function attention(heads: number, queries: number, keys: number, features: number, isCausal: boolean): Case {
  return {
    name: `${heads} heads, ${queries} × ${keys} × ${features}${isCausal ? ", causal" : ""}`,
    multiplyAdds: 4 * heads * queries * keys * features,
    shapes: [queries, keys, keys].map((steps) => [1, heads, steps, features]),
    forward: (query, key, value) => nn.functional.scaledDotProductAttention(query, key, value, { isCausal }),
  };
}

function convolution(batch: number, inputs: number, outputs: number, side: number, stride: number): Case {
  return {
    name: `${batch} images, ${inputs} to ${outputs} channels, ${side} × ${side} out, stride ${stride}`,
    multiplyAdds: 9 * (batch * side * side + 32) * inputs * outputs,
    shapes: [
      [batch, inputs, side * stride, side * stride],
      [outputs, inputs, 3, 3],
    ],
    forward: (images, weight) => nn.functional.conv2d(images, weight, { stride, padding: 1 }),
  };
}

// prettier-ignore
const lengths = [[8, 8], [8, 16], [17, 17], [64, 64], [100, 200], [512, 512], [8, 512], [512, 8], [1024, 1024]] as const;
// prettier-ignore
const channels = [[64, 64], [64, 128], [128, 128], [256, 256], [256, 512], [512, 512], [1024, 1024]] as const;
// prettier-ignore
const images = [[8, 1], [8, 2], [8, 4], [14, 3], [32, 1], [32, 2], [128, 1], [128, 2], [512, 1]] as const;
const layers: Record<string, Case[]> = {
  attention: lengths.flatMap(([queries, keys]) =>
    [8, 20, 64, 128].flatMap((features) =>
      [false, true].map((isCausal) =>
        attention(queries * keys > 1e4 ? 2 : 8, queries, keys, features, isCausal),
      ),
    ),
  ),
  convolution: channels.flatMap(([inputs, outputs]) =>
    images.map(([batch, side]) => convolution(batch, inputs, outputs, side, inputs < outputs ? 2 : 1)),
  ),
};

/** The speed-ups of the forward and the backward pass, or nothing for a shape that is left to libtorch. */
function measure({ name, multiplyAdds, shapes, forward }: Case) {
  return torch.scope(() => {
    const inputs = shapes.map((shape) => torch.rand(shape, { requiresGrad: true }));
    const output = under("fastest", () => forward(...inputs));
    const expected = under("pytorch", () => forward(...inputs));
    if (!output.allclose(expected, 1e-4)) throw new Error(`The two results differ for ${name}.`);
    if (output.equal(expected)) return [];
    const gradOutputs = torch.randLike(output);
    const backward = () => torch.autograd.grad(output, inputs, { gradOutputs, retainGraph: true });
    const passes = { forward: () => forward(...inputs), backward };
    return Object.entries(passes).map(([pass, run]) => ({
      name,
      pass,
      ratio: speedup(() => torch.scope(() => void run()), multiplyAdds),
    }));
  });
}

export default function benchLayers(): void {
  const table: Record<string, object> = {};
  const slower: object[] = [];
  for (const threads of [1, 2]) {
    torch.setNumThreads(threads);
    for (const [layer, cases] of Object.entries(layers)) {
      const cells = cases.flatMap(measure);
      for (const pass of new Set(cells.map((cell) => cell.pass))) {
        const ratios = cells.filter((cell) => cell.pass === pass).map(({ ratio }) => ratio);
        table[`${threads} × ${layer}, ${pass}`] = summary(ratios);
      }
      for (const cell of cells) if (cell.ratio < 0.95) slower.push({ threads, ...cell });
    }
  }
  if (Object.keys(table).length === 0)
    return console.log("This processor uses libtorch's attention and convolution.");
  console.log('Float32 layers, by threads: the time under "pytorch" over that under "fastest"');
  console.table(table);
  if (slower.length > 0) console.table(slower);
}
