// Everything public that takes a tensor or makes one, each with the forms that it may be called in.
import { addon } from "#lib/addon/addon.js";
import { camelCase, publicSignatures } from "#lib/torch/dispatch/signature.js";
import * as torch from "torch-distributor/torch";

/** "Tensor int:dim?" is a tensor, and then an optional `{ dim }`. */
const form = (text) =>
  text.split(" ").map((part) => {
    const [type, keyword] = part.split(":");
    return { type, name: keyword ?? "", keyword, keywordOnly: !!keyword, hasDefault: !!keyword };
  });

/** What is not an ATen operator, or not with ATen's arguments. */
const written = [
  ["get", form("Tensor Index[]"), (x, indices) => x.get(...indices)],
  ["set", form("Tensor Index[] Operand"), (x, indices, value) => x.set(indices, value)],
  [
    "to",
    form("Tensor ScalarType:dtype Device:device MemoryFormat:memoryFormat"),
    (x, options) => x.to(options),
  ],
  ["norm", form("Tensor float:p int[]:dim bool:keepdim ScalarType:dtype"), torch.norm],
  ["unique", form("Tensor int:dim bool:sorted bool:returnInverse bool:returnCounts"), torch.unique],
  ["tensordot", form("Tensor Tensor int[][]"), torch.tensordot],
  ["requires_grad_", form("Tensor bool"), (x, wanted) => x.requiresGrad_(wanted)],
  ["setRngState", form("Tensor"), torch.setRngState],
  ["backward", form("Tensor Tensor"), (x, gradient) => x.backward(gradient)],
  ["grad", form("Tensor[] Tensor[] Tensor[]:gradOutputs bool:allowUnused"), torch.autograd.grad],
  ...["item", "toArray", "toTypedArray", "toString"].map((name) => [name, form("Tensor"), (x) => x[name]()]),
  ...["T", "mT", "real", "imag", "data"].map((name) => [name, form("Tensor"), (x) => x[name]]),
].map(([name, parameters, call]) => ({ name, forms: [parameters], call }));

const exported = { ...torch };
const formsOf = (name) =>
  publicSignatures(name, addon.operatorSchemas(name)).map(({ parameters }) => parameters);

function publicCall(name) {
  const [, namespace, rest] = /^(?:(fft|linalg|special)_)?(.*)/.exec(name);
  const key = camelCase(rest);
  if (namespace) return exported[namespace][key];
  if (typeof exported[key] === "function") return exported[key];
  const method = Object.getOwnPropertyDescriptor(torch.Tensor.prototype, key)?.value;
  return method && ((x, ...args) => method.apply(x, args));
}

export const generated = addon
  .operatorNames()
  // fromFile() is ours, and takes a path.
  .filter((name) => name !== "from_file")
  .filter((name) => publicCall(name) && !written.some((target) => target.name === name))
  .map((name) => ({
    name,
    forms: formsOf(name),
    call: publicCall(name),
    isMethod: !/^(fft|linalg|special)_/.test(name) && !(camelCase(name) in torch),
  }));

/** nn.functional mostly keeps ATen's arguments. These are the exceptions. */
const layerForms = {
  affineGrid: form("Tensor int[] bool:alignCorners"),
  batchNorm: form("Tensor Tensor? Tensor? Tensor:weight Tensor:bias bool:training float:momentum"),
  crossEntropy: form("Tensor Indices Tensor:weight int:ignoreIndex float:labelSmoothing"),
  ctcLoss: form("Tensor Indices int[] int[] int:blank bool:zeroInfinity"),
  embedding: form("Indices Tensor int:paddingIdx float:maxNorm bool:scaleGradByFreq"),
  embeddingBag: form("Indices Tensor Indices:offsets str:mode bool:includeLastOffset int:paddingIdx"),
  gridSample: form("Tensor Tensor str:mode bool:alignCorners"),
  instanceNorm: form("Tensor Tensor:runningMean Tensor:runningVar Tensor:weight bool:useInputStats"),
  interpolate: form("Tensor int[]:size float:scaleFactor str:mode bool:alignCorners bool:antialias"),
};
const atenNames = new Map(addon.operatorNames().map((name) => [camelCase(name), name]));
const layers = Object.entries(torch.nn.functional).map(([key, call]) => {
  const forms = atenNames.has(key) ? formsOf(atenNames.get(key)) : [form("Tensor")];
  return { name: `F.${key}`, forms: key in layerForms ? [layerForms[key]] : forms, call };
});

export const targets = [...written, ...generated, ...layers];
