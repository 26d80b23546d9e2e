// torch.nn.init. All but truncNormal_ draw the same random numbers as PyTorch's, in the same order.

import { checkOneOf, invalidArgument } from "../../support/validation/arguments.js";
import { emptyLike, eye, full } from "../generated/functions.js";
import { qr } from "../generated/linalg.js";
import { ndtr, ndtri } from "../generated/special.js";
import { noGrad } from "../grad-mode.js";
import { checkNumber, oneOf, optionalGenerator, readSettings, real, type Trailing } from "../settings.js";
import { checkTensor, type Tensor } from "../tensor.js";

const gains = {
  linear: 1,
  conv1d: 1,
  conv2d: 1,
  conv3d: 1,
  conv_transpose1d: 1,
  conv_transpose2d: 1,
  conv_transpose3d: 1,
  sigmoid: 1,
  tanh: 5 / 3,
  relu: Math.SQRT2,
  selu: 3 / 4,
};
const nonlinearity = oneOf("leaky_relu", ...(Object.keys(gains) as (keyof typeof gains)[]));

/** `slope` is that of `leaky_relu`. */
export function calculateGain(name: typeof nonlinearity.fallback, slope = 0.01): number {
  checkOneOf("nonlinearity", name, ["leaky_relu", ...Object.keys(gains)]);
  checkNumber("the slope", slope);
  return name === "leaky_relu" ? Math.sqrt(2 / (1 + slope ** 2)) : gains[name];
}

function fill<T extends Tensor>(tensor: T, write: () => unknown): T {
  checkTensor("the tensor to fill", tensor);
  noGrad(write);
  return tensor;
}

function fans(tensor: Tensor): { fanIn: number; fanOut: number } {
  checkTensor("the tensor to fill", tensor);
  const [outputs, inputs, ...kernel] = tensor.shape;
  if (outputs === undefined || inputs === undefined) {
    throw invalidArgument("the shape of the tensor to fill", "of 2 or more dimensions", tensor.shape);
  }
  const field = kernel.reduce((count, size) => count * size, 1);
  // An empty tensor has a fan of 0, which would make the bounds infinite.
  return { fanIn: inputs * field || 1, fanOut: outputs * field || 1 };
}

export function constant_<T extends Tensor>(tensor: T, value: number): T {
  return fill(tensor, () => tensor.fill_(value));
}

export function zeros_<T extends Tensor>(tensor: T): T {
  return constant_(tensor, 0);
}

export function ones_<T extends Tensor>(tensor: T): T {
  return constant_(tensor, 1);
}

export function eye_<T extends Tensor>(tensor: T): T {
  return fill(tensor, () => {
    if (tensor.ndim !== 2) throw invalidArgument("the tensor's shape", "of 2 dimensions", tensor.shape);
    tensor.copy_(eye(tensor.size(0), tensor.size(1)));
  });
}

const uniform = { a: real(0), b: real(1), generator: optionalGenerator };

export function uniform_<T extends Tensor>(tensor: T, ...args: Trailing<typeof uniform, ["a", "b"]>): T {
  const { a, b, generator } = readSettings("uniform_()", uniform, args);
  return fill(tensor, () => tensor.uniform_(a, b, { generator }));
}

const normal = { mean: real(0), std: real(1, 0), generator: optionalGenerator };

export function normal_<T extends Tensor>(tensor: T, ...args: Trailing<typeof normal, ["mean", "std"]>): T {
  const { mean, std, generator } = readSettings("normal_()", normal, args);
  return fill(tensor, () => tensor.normal_(mean, std, { generator }));
}

const truncated = {
  mean: real(0),
  std: real(1, Number.MIN_VALUE),
  a: real(-2),
  b: real(2),
  generator: optionalGenerator,
};

/** A normal distribution cut to `[a, b]`. */
export function truncNormal_<T extends Tensor>(
  tensor: T,
  ...args: Trailing<typeof truncated, ["mean", "std", "a", "b"]>
): T {
  const { mean, std, a, b, generator } = readSettings("truncNormal_()", truncated, args);
  if (!(a < b)) throw invalidArgument("b of truncNormal_()", `above a (${a})`, b, RangeError);
  return fill(tensor, () => {
    const cdf = (x: number) => ndtr(full([], (x - mean) / std, { dtype: "float64" })).item();
    const quantiles = emptyLike(tensor, { dtype: "float64" }).uniform_(cdf(a), cdf(b), { generator });
    tensor.copy_(ndtri(quantiles).mul(std).add(mean).clamp(a, b));
  });
}

const scaled = { gain: real(1), generator: optionalGenerator };

function xavierStd(tensor: Tensor, gain: number): number {
  const { fanIn, fanOut } = fans(tensor);
  return gain * Math.sqrt(2 / (fanIn + fanOut));
}

export function xavierUniform_<T extends Tensor>(tensor: T, ...args: Trailing<typeof scaled, ["gain"]>): T {
  const { gain, generator } = readSettings("xavierUniform_()", scaled, args);
  const bound = Math.sqrt(3) * xavierStd(tensor, gain);
  return uniform_(tensor, -bound, bound, { generator });
}

export function xavierNormal_<T extends Tensor>(tensor: T, ...args: Trailing<typeof scaled, ["gain"]>): T {
  const { gain, generator } = readSettings("xavierNormal_()", scaled, args);
  return normal_(tensor, 0, xavierStd(tensor, gain), { generator });
}

const kaiming = { a: real(0), mode: oneOf("fan_in", "fan_out"), nonlinearity, generator: optionalGenerator };
type KaimingArguments = Trailing<typeof kaiming, ["a", "mode", "nonlinearity"]>;

function readKaiming(owner: string, tensor: Tensor, args: KaimingArguments) {
  const { a, mode, nonlinearity, generator } = readSettings(owner, kaiming, args);
  const fan = fans(tensor)[mode === "fan_in" ? "fanIn" : "fanOut"];
  return { std: calculateGain(nonlinearity, a) / Math.sqrt(fan), generator };
}

export function kaimingUniform_<T extends Tensor>(tensor: T, ...args: KaimingArguments): T {
  const { std, generator } = readKaiming("kaimingUniform_()", tensor, args);
  return uniform_(tensor, -Math.sqrt(3) * std, Math.sqrt(3) * std, { generator });
}

export function kaimingNormal_<T extends Tensor>(tensor: T, ...args: KaimingArguments): T {
  const { std, generator } = readKaiming("kaimingNormal_()", tensor, args);
  return normal_(tensor, 0, std, { generator });
}

export function orthogonal_<T extends Tensor>(tensor: T, ...args: Trailing<typeof scaled, ["gain"]>): T {
  const { gain, generator } = readSettings("orthogonal_()", scaled, args);
  const { fanIn: columns } = fans(tensor);
  return fill(tensor, () => {
    const random = tensor.newEmpty([tensor.size(0), columns]).normal_(0, 1, { generator });
    const wide = tensor.size(0) < columns;
    const [q, r] = qr(wide ? random.T : random);
    // Without the signs, QR's choice among the orthogonal matrices would not be uniform.
    const orthogonal = q.mul(r.diagonal().sign()).mul(gain);
    tensor.copy_((wide ? orthogonal.T : orthogonal).reshapeAs(tensor));
  });
}
