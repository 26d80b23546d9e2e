// The error messages of operator calls.

import { describe, invalidArgument } from "../../support/validation/arguments.js";
import { nearest, unknownOption } from "../../support/validation/options.js";
import { dtypes } from "../dtype.js";
import { isDisposed, isTensor } from "../tensor.js";
import { unsupportedOption } from "../unsupported.js";
import { memoryFormats } from "./codecs.js";
import type { OperatorArguments, Overload } from "./overload.js";
import { camelCase, type Parameter, type Signature, typeName } from "./signature.js";

const phrases: Record<string, string> = {
  Tensor: "a Tensor",
  Int: "an integer",
  number: "a number",
  Scalar: "a number",
  boolean: "a boolean",
  string: "a string",
  null: "null",
  Device: 'a device ("cpu", "cuda" or "cuda:0")',
  MemoryFormat: `one of "${memoryFormats.join('", "')}"`,
  "Int[]": "an array of integers",
  "Tensor[]": "an array of Tensors",
};

function labelOf(name: string): string {
  return camelCase(name.replace(/^(fft|linalg|special)_/, "$1."));
}

/** Shows a tensor by its dtype, shape and device, not its values: `float32[2, 3]`. */
function describeArgument(value: unknown): string {
  if (Array.isArray(value) && value.length <= 8 && value.some(isTensor)) {
    return `[${value.map((item) => (isTensor(item) ? describeArgument(item) : describe(item))).join(", ")}]`;
  }
  if (!isTensor(value) || isDisposed(value)) return describe(value);
  return `${value.dtype}[${value.shape.join(", ")}]${value.device === "cpu" ? "" : ` on ${value.device}`}`;
}

function describeCall(name: string, { args }: OperatorArguments): string {
  return `${labelOf(name)}(${args.slice(0, 16).map(describeArgument).join(", ")})`;
}

function usage({ parameters }: Signature): string {
  const list = (keywordOnly: boolean) =>
    parameters
      .filter((parameter) => parameter.keywordOnly === keywordOnly && parameter.keyword)
      .map(
        ({ keyword, hasDefault, type, length }) =>
          `${keyword}${hasDefault ? "?" : ""}: ${typeName(type, length)}`,
      );
  const options = list(true);
  return `(${[...list(false), ...(options.length > 0 ? [`{ ${options.join(", ")} }`] : [])].join(", ")})`;
}

function expectation(parameters: Parameter[], received: unknown): string {
  const dtype = (typeof received === "string" && nearest(received, Object.keys(dtypes))) || "float32";
  const types = parameters.flatMap(({ type, length }) => typeName(type, length).split(/ \| (?![^(]*\))/));
  const phrase = (type: string) =>
    type === "DType" ? `a dtype such as "${dtype}"` : (phrases[type] ?? `a ${type}`);
  return [...new Set(types.map(phrase))].join(" or ");
}

const NO_SUCH_KEYWORD = new Map([
  ["out", "Operators do not support it. Use the result, or copy_() it into the tensor."],
  ["layout", "Operators do not support it, since every tensor is dense."],
]);

/** Names the argument at fault, going by the overloads that accepted the most arguments, and lists them all. */
export function noOverloadFits(name: string, overloads: Overload[], call: OperatorArguments): Error {
  const label = `${labelOf(name)}()`;
  if (overloads.length === 0) {
    return new TypeError(
      `The libtorch in use has no ${label}. Run \`torch-distributor setup\` with a supported one.`,
    );
  }
  const known = overloads.flatMap(({ signature: { parameters, isFactory } }) => [
    ...parameters.map(({ keyword }) => keyword).filter(Boolean),
    ...(isFactory ? ["requiresGrad"] : []),
  ]);
  for (const keyword in call.keywords) {
    if (known.includes(keyword)) continue;
    return (
      unsupportedOption(label, keyword) ?? unknownOption(label, keyword, known, NO_SUCH_KEYWORD.get(keyword))
    );
  }

  const faults = overloads.flatMap((overload) => {
    const index = overload.encode(call);
    if (index < 0) return [];
    return { index, parameter: overload.signature.parameters[index]!, value: overload.argument(call, index) };
  });
  const given = faults.filter(({ value }) => value !== undefined);
  const [fault] = (given.length > 0 ? given : faults).toSorted((a, b) => b.index - a.index);
  let summary = `The arguments of ${describeCall(name, call)} fit none of its forms.`;
  if (fault) {
    const alike = faults.filter(({ index, value }) => index === fault.index && Object.is(value, fault.value));
    const expected = expectation(
      [fault, ...alike].map(({ parameter }) => parameter),
      fault.value,
    );
    summary = invalidArgument(`${fault.parameter.keyword} of ${label}`, expected, fault.value).message;
  }
  const forms = overloads.map(({ signature }) => `\n  ${labelOf(name)}${usage(signature)}`);
  return new TypeError(`${summary} It takes:${forms.join("")}`);
}

/** The fixes that libtorch cannot know, since they are this package's. */
const ADVICE: [symptom: RegExp, fix: string][] = [
  [
    /target dtype to be Long|'indices' to have one of the following scalar types|Expected dtype int32\/int64 for index/,
    "Labels and indices must be integers, and an array of numbers makes float32: call long() on the tensor.",
  ],
  [
    /not linked with support for cuda|with arguments from the 'CUDA' backend|without ATen_cuda/,
    "CUDA needs a GPU and a CUDA build of libtorch, which `torch-distributor setup --cuda` fetches.",
  ],
];

/** libtorch's messages often leave out the operator, the shapes or both. */
export function withCallAdded(error: unknown, name: string, call: OperatorArguments): unknown {
  const { message, stack } = error as Error;
  const fixes = ADVICE.filter(([symptom]) => symptom.test(message)).map(([, fix]) => fix);
  const fuller = [message.trimEnd(), `The call was ${describeCall(name, call)}.`, ...fixes].join("\n");
  return Object.assign(error as Error, { message: fuller, stack: stack?.replace(message, () => fuller) });
}
