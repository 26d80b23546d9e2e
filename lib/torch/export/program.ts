// One exported graph, without its weights: what it needs of the module and of the caller, and how to call it.

import { registerCodec } from "../../payload/codecs.js";
import { parseJson, stringifyJson } from "../../support/records/json.js";
import { describe } from "../../support/validation/arguments.js";
import { unknownOption } from "../../support/validation/options.js";
import { isRecord } from "../../support/validation/records.js";
import type { Device } from "../dtype.js";
import { FormatError } from "../files/input.js";
import { noGrad } from "../grad-mode.js";
import type { ForwardWrapper } from "../nn/hooks.js";
import { isTensor, type Tensor } from "../tensor.js";
import { CompiledGraph } from "./graph.js";
import { inputCheck } from "./input-check.js";
import { namesOf } from "./operands.js";
import {
  checkedString,
  dtypeOf,
  type InputSpec,
  malformed,
  type ProgramJson,
  readingJson,
  SCHEMA_MAJOR,
  type TensorMeta,
  unionOf,
} from "./schema.js";
import { flatten, leafNames, parseTree, type Tree, unflatten } from "./trees.js";

/** An input of the graph that the module holds. A constant is a tensor that Python's module did not register. */
export interface StateInput {
  kind: "parameter" | "buffer" | "constant";
  key: string;
  persistent: boolean;
  meta: TensorMeta;
}

function checkVersion({ schema_version: { major, minor } }: ProgramJson): void {
  if (major === SCHEMA_MAJOR) return;
  throw new FormatError(
    `its schema has the version ${describe(major)}.${describe(minor)}, and only ${SCHEMA_MAJOR}.x can be read. ` +
      "Export it with the PyTorch version that `torch-distributor doctor` shows",
  );
}

function stateInput(spec: InputSpec, meta: TensorMeta): StateInput {
  const { parameter, buffer, tensor_constant: constant } = spec;
  const key = parameter?.parameter_name ?? buffer?.buffer_name ?? constant?.tensor_constant_name;
  if (key === undefined)
    throw new FormatError(
      `it has an input of the kind ${describe(unionOf(spec)[0])}, which is not supported`,
    );
  if (!meta.sizes.every(({ as_int }) => Number.isSafeInteger(as_int)) || !checkedString(meta.device.type))
    throw malformed(`${describe(key)} has no fixed shape`);
  const kind = parameter ? "parameter" : buffer ? "buffer" : "constant";
  return { kind, key: checkedString(key), persistent: Boolean(parameter ?? buffer?.persistent), meta };
}

/** Drops most of the JSON's bulk, which would otherwise stay in memory and travel with the module. */
function prune({ graph_module: { graph } }: ProgramJson): void {
  for (const node of graph.nodes)
    node.metadata = { nn_module_stack: node.metadata.nn_module_stack?.split(";").at(-1) };
  const inputs = new Set(graph.inputs.map(namesOf));
  graph.tensor_values = Object.fromEntries(
    Object.entries(graph.tensor_values).filter(([name]) => inputs.has(name)),
  );
}

export class Program {
  readonly json: ProgramJson;
  readonly state: StateInput[];
  /** The paths of Python's submodules, in order. */
  readonly modulePaths: string[];
  /** The type of device that it was exported on. */
  readonly home: string;
  readonly graph: CompiledGraph;
  /** The arguments of `forward`. */
  readonly argumentNames: string[];
  /** What the caller's tensors were in the export. */
  readonly inputMetas: TensorMeta[];
  readonly #arguments: Tree[];
  readonly #result: Tree;
  readonly #checkInputs: ReturnType<typeof inputCheck>;
  /** For each output that is the new value of an input, as after `run_decompositions()`, that input's index. */
  readonly #mutated: (number | undefined)[];

  static parse(text: string): Program {
    return readingJson(() => new Program(parseJson(text) as ProgramJson));
  }

  private constructor(json: ProgramJson) {
    checkVersion(json);
    prune(json);
    this.json = json;
    const { graph, signature, module_call_graph, treespec_namedtuple_fields = {} } = json.graph_module;
    const names = graph.inputs.map(namesOf);
    const metas = names.map((name) => graph.tensor_values[name as string]);
    const held = signature.input_specs.filter((spec) => !("user_input" in spec || "constant_input" in spec));
    if (
      signature.input_specs.length !== names.length ||
      held.some((spec, i) => spec !== signature.input_specs[i])
    )
      throw malformed("its signature does not list the graph's inputs");
    this.state = held.map((spec, i) => stateInput(spec, metas[i]!));
    this.modulePaths = module_call_graph.map(({ fqn }) => checkedString(fqn));
    this.inputMetas = metas.slice(held.length).filter((meta) => meta !== undefined);

    const { in_spec, out_spec, forward_arg_names } = module_call_graph[0]!.signature!;
    const call = parseTree(in_spec, treespec_namedtuple_fields) as Extract<Tree, { children: Tree[] }>;
    const [positional, keywords] = call.children as (typeof call)[];
    this.#arguments = [...positional!.children, ...keywords!.children];
    this.argumentNames = [
      ...positional!.children.map((_, i) => checkedString(forward_arg_names?.[i] ?? `args_${i}`)),
      ...keywords!.keys!,
    ];
    const labels = this.#arguments.flatMap((tree, i) => leafNames(tree, this.argumentNames[i]!));
    if (held.length + labels.length !== names.length)
      throw malformed("its arguments are not the graph's inputs");
    this.#checkInputs = inputCheck(json, graph.inputs.slice(held.length), labels);

    this.#result = parseTree(out_spec, treespec_namedtuple_fields);
    this.#mutated = signature.output_specs.map((spec) => {
      if ("user_output" in spec || "loss_output" in spec) return undefined;
      const key = spec.buffer_mutation?.buffer_name ?? spec.parameter_mutation?.parameter_name;
      const input = spec.user_input_mutation?.user_input_name;
      const index = input ? names.indexOf(input) : this.state.findIndex((each) => each.key === key);
      if (index >= 0) return index;
      throw new FormatError(
        `it has an output of the kind ${describe(unionOf(spec)[0])}, which is not supported`,
      );
    });
    const results = this.#mutated.filter((index) => index === undefined).length;
    if (this.#mutated.length !== graph.outputs.length || results !== leafNames(this.#result, "").length)
      throw malformed("its signature does not list the graph's outputs");

    const activations = [...metas.keys()].filter((i) =>
      i < held.length
        ? this.state[i]!.kind === "parameter"
        : metas[i] && /float|complex/.test(dtypeOf(metas[i].dtype)),
    );
    this.home = metas.find((meta) => meta !== undefined)?.device.type ?? "cpu";
    this.graph = new CompiledGraph(graph, this.home, activations);
  }

  /** `state` has a tensor for each of `this.state`. Without a `device`, it runs where its first tensor argument is. */
  call(
    state: Tensor[],
    args: unknown[],
    device: Device | undefined,
    wrappers: ReadonlyMap<string, ForwardWrapper>,
  ): unknown {
    const named = this.#byName(args);
    const leaves: unknown[] = [];
    this.argumentNames.forEach((name, i) => flatten(this.#arguments[i]!, named[name], name, leaves));
    this.#checkInputs(leaves, named);

    const inputs = [...state, ...leaves];
    // Autograd may save an input that is about to be overwritten, so the graph reads a copy.
    const read = [...inputs];
    for (const index of this.#mutated)
      if (index !== undefined) read[index] = (inputs[index] as Tensor).clone();
    const outputs = this.graph.run(read, device ?? leaves.find(isTensor)?.device ?? "cpu", wrappers);
    const results = outputs.filter((output, i) => {
      const index = this.#mutated[i];
      if (index !== undefined) noGrad(() => (inputs[index] as Tensor).copy_(output as Tensor));
      return index === undefined;
    });
    return unflatten(this.#result, results.values());
  }

  /** A last object holds arguments by name, unless the argument in its place is itself a dict. */
  #byName(args: unknown[]): Record<string, unknown> {
    const names = this.argumentNames;
    const last = args.at(-1);
    const inPlace = this.#arguments[args.length - 1];
    const isDict = (keys: string[]) =>
      inPlace?.kind === "object" &&
      (keys.every((key) => inPlace.keys!.includes(key)) || !keys.some((key) => names.includes(key)));
    const keywords = isRecord(last) && !isDict(Object.keys(last)) ? last : undefined;
    const positional = keywords ? args.slice(0, -1) : args;
    if (positional.length > names.length)
      throw new TypeError(
        `forward() takes (${names.join(", ")}), but received ${positional.length} arguments.`,
      );
    const entries = positional.map((value, i): [string, unknown] => [names[i]!, value]);
    for (const [name, value] of Object.entries(keywords ?? {})) {
      if (value === undefined) continue;
      if (!names.includes(name))
        throw unknownOption(
          "forward()",
          name,
          names,
          `It was exported with ${names.join(", ")}, and takes no other.`,
        );
      if (names.indexOf(name) < positional.length) throw new TypeError(`forward() received ${name} twice.`);
      entries.push([name, value]);
    }
    return Object.fromEntries(entries);
  }
}

registerCodec<Program, { text: string }>({
  name: "torch.ExportedProgram",
  matches: (value) => value instanceof Program,
  encode: ({ json }) => ({ text: stringifyJson(json) }),
  decode: ({ text }) => Program.parse(text),
});
