// child.mjs FIRST END [NAMES]: makes the calls with those seeds. It names each on stdout first, in case it dies.
import { writeSync } from "node:fs";
import { inspect } from "node:util";
import * as torch from "torch-distributor/torch";
import { Arguments } from "./arguments.mjs";
import { targets } from "./targets.mjs";

const [first, end] = process.argv.slice(2, 4).map(Number);
const chosen = targets.filter(({ name }) => new RegExp(process.argv[4] ?? "").test(name));

function show(value) {
  if (Array.isArray(value)) return `[${value.map(show).join(", ")}]`;
  if (!torch.isTensor(value)) return inspect(value, { breakLength: Infinity }).replaceAll(/\s+/g, " ");
  const elements = value.toTypedArray().subarray(0, 12).join();
  return `${value.dtype}[${value.shape.join()}]/${value.stride().join()}${value.requiresGrad ? "+grad" : ""}(${elements})`;
}

/** Reads a result and differentiates it, which is when a bad stride or a bad index would tell. */
function use(result) {
  for (const tensor of [result].flat().slice(0, 4).filter(torch.isTensor)) {
    if (tensor.numel() > 1e5) continue;
    tensor.toTypedArray();
    if (tensor.requiresGrad) tensor.backward(torch.onesLike(tensor));
  }
}

function attempt(call) {
  try {
    use(call());
    return true;
  } catch (error) {
    if (error instanceof Error) return false;
    throw error;
  }
}

torch.setNumThreads(1);
for (let seed = first; seed < end; seed++) {
  torch.scope(() => {
    const { name, forms, call } = chosen[seed % chosen.length];
    const args = new Arguments(seed).forOneOf(forms);
    writeSync(1, `${seed} ${name}${end - first === 1 ? show(args) : ""}\n`);
    const tensors = args.flat().filter(torch.isTensor);
    const sizes = () => tensors.map((tensor) => tensor.numel()).join();
    const before = sizes();
    torch.manualSeed(seed);
    if (attempt(() => call(...args))) writeSync(1, "ok\n");
    if (sizes() !== before) throw new Error(`${name} resized one of its arguments.`);
  });
}
