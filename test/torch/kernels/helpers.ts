import { readFileSync } from "node:fs";
import * as torch from "torch-distributor/torch";

export type Setting = "fastest" | "pytorch";
export const { setMatmul } = torch.backends.cpu;

const cpu = readFileSync("/proc/cpuinfo", "utf8");
const [, family, model] = (/AuthenticAMD\ncpu family\s*: (\d+)\nmodel\s*: (\d+)/.exec(cpu) ?? []).map(Number);
const isZen3 = family === 25 && (model < 16 || (model >= 32 && model < 96));
export const hasOurProducts = isZen3 || (family === 26 && cpu.includes("avx512vl"));
export const hasOurLayers = isZen3;

export function restoreSettings(): void {
  setMatmul("fastest");
  torch.setNumThreads(1);
}

/** Sums of small integers are exact in any order, so every kernel must agree to the bit. */
export const integers = (...shape: number[]) => torch.randint(-4, 5, shape).float();
export const draw = <Item>(items: Item[]) => items[torch.randint(items.length, []).item()];

/** Calls from seed 0, and gives the tensors or the error's message. */
export function under(setting: Setting, call: () => torch.Tensor | torch.Tensor[]): torch.Tensor[] | string {
  setMatmul(setting);
  torch.manualSeed(0);
  try {
    return [call()].flat();
  } catch (error) {
    return error.message;
  }
}

/** A function's result, and its inputs' gradients. */
export function withGradients(forward, inputs: torch.Tensor[], incoming = (shape) => integers(...shape)) {
  const leaves = inputs.map((input) => input.detach().requiresGrad_());
  const output = forward(...leaves);
  const gradOutputs = incoming(output.shape).to(output.dtype);
  return [output, ...torch.autograd.grad(output, leaves, { gradOutputs })].map((tensor) => tensor.detach());
}

/** What sets our results apart from libtorch's, in layout or beyond the tolerance. A NaN must meet a NaN. */
export function differences(call: () => torch.Tensor | torch.Tensor[], tolerance = 0): string[] {
  const [ours, theirs] = [under("fastest", call), under("pytorch", call)];
  if (typeof theirs === "string") throw new Error(theirs);
  if (typeof ours === "string") return [ours];
  const layout = (tensor: torch.Tensor) => JSON.stringify([tensor.dtype, tensor.shape, tensor.stride()]);
  return ours.flatMap((tensor, index) => {
    if (layout(tensor) !== layout(theirs[index]))
      return `${index}: ${layout(tensor)}, ${layout(theirs[index])}`;
    return tensor.allclose(theirs[index], tolerance, tolerance, true) ? [] : `${index}: other values`;
  });
}

/** Whether each result's last bits tell our kernel from libtorch's. */
export function roundsDifferently(call: () => torch.Tensor | torch.Tensor[]): boolean[] {
  const [ours, theirs] = [under("fastest", call), under("pytorch", call)] as torch.Tensor[][];
  return ours.map((tensor, index) => !tensor.equal(theirs[index]));
}
