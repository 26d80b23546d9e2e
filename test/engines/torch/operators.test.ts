import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { dtypes } from "#lib/torch/dtype.js";
import * as torch from "torch-distributor/torch";
import { beforeAll, expect, test } from "vitest";
import { Arguments } from "../../torch/fuzz/arguments.mjs";
import { generated } from "../../torch/fuzz/targets.mjs";
import { hasPython, python, requires } from "../helpers/python.js";
import { written } from "./operators/written.js";

const callsOfEach = 20;
const largeProduct = "torch.randn(32, 2000).mm(torch.randn(2000, 16))";

function askPython(expressions: string[]) {
  const peer = fileURLToPath(new URL("operators/peer.py", import.meta.url));
  const { status, stderr, output } = spawnSync(python, [peer], {
    input: JSON.stringify(expressions),
    stdio: ["pipe", "ignore", "pipe", "pipe"],
    encoding: "utf8",
    maxBuffer: 2 ** 28,
  });
  expect(status, stderr).toBe(0);
  return JSON.parse(output[3]!, (key, value) =>
    key === "elements" ? value.map((text) => Number(text.replace("inf", "Infinity")) + 0) : value,
  );
}

/** The twin of `plain` in peer.py. Both sides run the same kernels, so they must agree to the bit. */
function plain(value) {
  if (Array.isArray(value)) return value.map(plain);
  if (!torch.isTensor(value)) return value;
  const real = value.isComplex() ? torch.viewAsReal(value.resolveConj()) : value;
  const elements = real.double().flatten().add(0).toArray();
  return { dtype: value.dtype, shape: value.shape, elements };
}

function toPython(value): string {
  if (torch.isTensor(value)) {
    const elements = (value.isComplex() ? value.real : value).double().flatten().toArray();
    return `tensor(${toPython(elements)}, torch.${value.dtype}, ${toPython(value.shape)})`;
  }
  if (Array.isArray(value)) return `[${value.map(toPython).join(", ")}]`;
  if (value instanceof torch.Generator) return "torch.Generator()";
  if (typeof value === "string")
    return value in dtypes || /_format|channels_/.test(value) ? `torch.${value}` : `"${value}"`;
  return { null: "None", true: "True", false: "False" }[value] ?? String(value);
}

function pythonCall(name: string, isMethod: boolean, args: unknown[]): string {
  const hasOptions = args.at(-1)?.constructor === Object;
  const positional = (hasOptions ? args.slice(0, -1) : args).map(toPython);
  const keywords = Object.entries(hasOptions ? (args.at(-1) as object) : {}).map(
    ([key, value]) =>
      `${key.replaceAll(/(?<=[a-z])[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)}=${toPython(value)}`,
  );
  const callee = isMethod
    ? `${positional.shift()}.${name}`
    : `torch.${name.replace(/^(fft|linalg|special)_/, "$1.")}`;
  return `${callee}(${[...positional, ...keywords].join(", ")})`;
}

/** Python is handed dense tensors with no graph, so we take the same. */
const dense = (value) => {
  if (Array.isArray(value)) return value.map(dense);
  return torch.isTensor(value) ? value.detach().clone({ memoryFormat: "contiguous_format" }) : value;
};

function outcome(port: () => unknown) {
  torch.manualSeed(0);
  try {
    return { value: plain(port()) };
  } catch (error) {
    return { error: error.message };
  }
}

const incomparable = [
  /empty|lstsq/, // they read memory that nothing has written
  /full\(|where\(/, // their dtype is a deviation: see docs/tensors.md
  /uint64/, // its largest values do not survive the trip as doubles
  /view_as_complex.*float16/, // complex32 has no name here
  /bernoulli.*complex/, // Python reads a 0-d tensor as a number
];

function drawCalls() {
  const calls = generated.flatMap(({ name, isMethod, forms, call }, target) =>
    Array.from({ length: callsOfEach }, (_, round) => {
      const args = dense(new Arguments(target * callsOfEach + round, 0).forOneOf(forms));
      return { name, expression: pythonCall(name, isMethod, args), port: () => call(...args) };
    }),
  );
  return calls.filter(({ expression }) => !incomparable.some((pattern) => pattern.test(expression)));
}

requires(hasPython, "Python with PyTorch")("operators agree with PyTorch", () => {
  const expected = new Map();
  let drawn;

  beforeAll(() => {
    torch.setNumThreads(1);
    drawn = drawCalls();
    const expressions = [
      ...written.map(([expression]) => expression),
      ...drawn.map(({ expression }) => expression),
      largeProduct,
    ];
    for (const [i, answer] of askPython(expressions).entries()) expected.set(expressions[i], answer);
  });

  test.each(written)("%s", (expression, port) => {
    expect(outcome(() => port(torch.arange(24).float().view(2, 3, 4)))).toEqual(expected.get(expression));
  });

  test('on a large product too, under setMatmul("pytorch")', ({ onTestFinished }) => {
    torch.backends.cpu.setMatmul("pytorch");
    onTestFinished(() => torch.backends.cpu.setMatmul("fastest"));
    const port = () => torch.randn([32, 2000]).mm(torch.randn([2000, 16]));
    expect(outcome(port)).toEqual(expected.get(largeProduct));
  });

  test("on each random call that Python accepts, which covers nine operators in ten", () => {
    const accepted = drawn.filter(({ expression }) => expected.get(expression) !== null);
    for (const { expression, port } of accepted) {
      expect.soft(outcome(port), expression).toEqual(expected.get(expression));
    }
    expect(new Set(accepted.map(({ name }) => name)).size).toBeGreaterThan(0.9 * generated.length);
  });
});
