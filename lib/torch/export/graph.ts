// Turns a graph into a list of steps, once, and runs them. A tensor is disposed after the last step that reads it, so
// only autograd holds on to intermediate values, as in Python.

import { describe } from "../../support/validation/arguments.js";
import { autocast, type AutocastOptions, isAutocastEnabled } from "../autocast.js";
import { operator } from "../dispatch/operator.js";
import type { Device } from "../dtype.js";
import { enableGrad, noGrad } from "../grad-mode.js";
import { makeRoom } from "../memory.js";
import { isTensor, type Tensor } from "../tensor.js";
import { calculations } from "./arithmetic.js";
import { atenCall, unknownOperator } from "./aten-call.js";
import { type Mode, modeShownBy } from "./mode.js";
import { type Frame, namesOf, type Operand, operandOf, type Scope } from "./operands.js";
import { type Argument, checkedString, type Graph, type GraphNode, malformed } from "./schema.js";

interface Step {
  run(frame: Frame): void;
  /** The slots that no later step reads. */
  frees: number[];
  /** The path of the Python submodule that it came from, for errors. */
  module: string;
}

interface Block {
  steps: Step[];
  outputs: Operand[];
}

const alias = operator("alias");

/** It holds each tensor to the dtype and device of the export, which autocast and `to()` rightly change. */
const SKIPPED = "torch.ops.aten._assert_tensor_metadata.default";

const deviceType = ({ device }: Frame) => (device.startsWith("cuda") ? "cuda" : "cpu");
const placed = new WeakSet<Error>();

function free({ slots }: Frame, slot: number): void {
  const value = slots[slot];
  if (isTensor(value)) value.dispose();
}

const isWithin = ({ module }: Step, path: string) => module === path || module.startsWith(`${path}.`);

/** Runs the steps of one call of a wrapped submodule, if one begins at `first`, and gives how many. */
function runWrapped(steps: Step[], first: number, frame: Frame): number {
  // The map has each module before those inside it.
  const [path, wrapper] = [...frame.wrappers].find(([path]) => isWithin(steps[first]!, path)) ?? [];
  if (path === undefined) return 0;
  let end = first + 1;
  // Steps that the export added, such as those that read sizes, belong to no module.
  for (
    let next = end;
    next < steps.length && (steps[next]!.module === "" || isWithin(steps[next]!, path));
    next++
  )
    if (steps[next]!.module !== "") end = next + 1;
  const wrappers = new Map([...frame.wrappers].filter(([other]) => other !== path));
  wrapper!(() => runSteps(steps.slice(first, end), { ...frame, wrappers }));
  return end - first;
}

function runSteps(steps: Step[], frame: Frame): void {
  for (let index = 0; index < steps.length; index++) {
    const wrapped = frame.wrappers.size > 0 ? runWrapped(steps, index, frame) : 0;
    if (wrapped > 0) {
      index += wrapped - 1;
      continue;
    }
    const step = steps[index]!;
    try {
      step.run(frame);
    } catch (error) {
      throw withModuleAdded(error as Error, step.module);
    }
    for (const slot of step.frees) free(frame, slot);
  }
}

function withModuleAdded(error: Error, module: string): Error {
  if (module === "" || placed.has(error)) return error;
  placed.add(error);
  const { message, stack } = error;
  const fuller = `${message}\nIt came from the exported model's ${module}.`;
  return Object.assign(error, { message: fuller, stack: stack?.replace(message, () => fuller) });
}

export class CompiledGraph {
  /** For each mode, an operator that is called as only that mode calls it. */
  readonly #signsOf: Partial<Record<Mode, string>> = {};
  readonly outputs: Operand[];
  readonly #steps: Step[];
  readonly #home: string;
  readonly #inputCount: number;
  #slotCount: number;
  readonly #lastReaders = new Map<number, Step>();
  /** The slots whose values derive from a parameter or a floating-point input. */
  readonly #activations: Set<number>;
  #autocastRegions = 0;

  /** `home` is the type of device that it was exported on. `activations` are indices of inputs, as above. */
  constructor(graph: Graph, home: string, activations: number[]) {
    this.#home = home;
    this.#slotCount = this.#inputCount = graph.inputs.length;
    this.#activations = new Set(activations);
    const { steps, outputs } = this.#block(graph, [...graph.inputs.keys()]);
    this.#steps = steps;
    this.outputs = outputs;
    const kept = new Set(outputs.flatMap(({ slots }) => slots));
    for (const [slot, step] of this.#lastReaders) {
      if (slot >= this.#inputCount && !kept.has(slot)) step.frees.push(slot);
    }
  }

  /** The mode that it was exported in, if that shows. A model in training may keep some layers in evaluation mode. */
  get mode(): Mode | undefined {
    return (["training", "evaluation"] as const).find((mode) => this.#signsOf[mode]);
  }

  get modeShownBy(): string | undefined {
    return this.mode && this.#signsOf[this.mode];
  }

  run(inputs: unknown[], device: Device, wrappers: Frame["wrappers"]): unknown[] {
    makeRoom();
    const slots = Array.from({ length: this.#slotCount }, (_, slot) => inputs[slot]);
    const frame = { slots, device, autocast: false, wrappers };
    frame.autocast = isAutocastEnabled(deviceType(frame));
    try {
      runSteps(this.#steps, frame);
    } catch (error) {
      for (let slot = this.#inputCount; slot < slots.length; slot++) free(frame, slot);
      throw error;
    }
    makeRoom(); // the last call's outputs go before the backward pass, where memory peaks
    return this.outputs.map((output) => output.read(frame));
  }

  /** A subgraph has names of its own, but shares the frame: its inputs are the caller's slots. */
  #block(graph: Graph, inputs: (number | undefined)[]): Block {
    const scope: Scope = { slots: new Map(), home: this.#home };
    if (graph.inputs.length !== inputs.length) throw malformed("a subgraph has the wrong number of inputs");
    graph.inputs.forEach((input, i) => this.#name(input, inputs[i], scope));
    const steps = graph.nodes
      .filter(({ target }) => target !== SKIPPED)
      .map((node) => this.#step(node, scope));
    return { steps, outputs: graph.outputs.map((output) => operandOf(output, scope)) };
  }

  #name(argument: Argument, slot: number | undefined, scope: Scope): void {
    const name = namesOf(argument);
    if (typeof name === "string" && slot !== undefined) scope.slots.set(name, slot);
  }

  #step(node: GraphNode, scope: Scope): Step {
    const module = node.metadata.nn_module_stack?.split(";").at(-1)!.split(",")[1] ?? "";
    const step: Step = { run: () => {}, frees: [], module };
    const subgraphs = node.inputs.flatMap(({ arg }) => (arg.as_graph as { graph: Graph })?.graph ?? []);
    const values = node.inputs.filter(({ arg }) => !arg.as_graph);
    const target = checkedString(node.target);
    const compile = this.#compilerFor(target, subgraphs.length > 0);
    const operands = values.map(({ arg }) => operandOf(arg, scope));
    const reads = operands.flatMap(({ slots }) => slots);
    const firstNewSlot = this.#slotCount;
    const given = new Map(values.map(({ name }, i) => [name, operands[i]!]));
    step.run = compile({ node, scope, operands, given, subgraphs, step });

    // After a subgraph's own steps, so that a slot which only one branch reads is freed either way.
    for (const slot of reads) this.#lastReaders.set(slot, step);
    const isActivation = reads.some((slot) => this.#activations.has(slot));
    for (let slot = firstNewSlot; slot < this.#slotCount; slot++) {
      if (!this.#lastReaders.has(slot)) this.#lastReaders.set(slot, step);
      if (isActivation && subgraphs.length !== 1) this.#activations.add(slot);
    }
    return step;
  }

  #compilerFor(target: string, hasSubgraph: boolean): (call: Call) => Step["run"] {
    if (target === "torch.ops.higher_order.wrap_with_set_grad_enabled")
      return (call) => this.#gradRegion(call);
    if (target === "torch.ops.higher_order.wrap_with_autocast") return (call) => this.#autocastRegion(call);
    if (target === "torch.ops.higher_order.cond") return (call) => this.#cond(call);
    if (target.startsWith("torch.ops.aten.") && !hasSubgraph) return (call) => this.#aten(call);
    const calculate = calculations.get(target);
    if (!calculate) throw unknownOperator(target);
    return ({ node, scope, operands }) => {
      const store = this.#store(node.outputs[0]!, scope);
      return (frame) => store(frame, calculate(...operands.map((operand) => Number(operand.read(frame)))));
    };
  }

  /** Gives an output new slots, and returns what fills them. */
  #store(output: Argument, scope: Scope): (frame: Frame, value: unknown) => void {
    const names = namesOf(output);
    const first = this.#slotCount;
    for (const name of [names ?? []].flat()) scope.slots.set(name, this.#slotCount++);
    if (names === undefined) return () => {};
    if (typeof names === "string") return (frame, value) => void (frame.slots[first] = value);
    return (frame, value) => {
      const items = value as unknown[];
      if (items.length !== names.length)
        throw new RangeError(`An operator gave ${items.length} tensors, but ${names.length} in the export.`);
      items.forEach((item, i) => (frame.slots[first + i] = item));
    };
  }

  #aten({ node, scope, operands, given }: Call): Step["run"] {
    const call = atenCall(node.target, given);
    const mode = modeShownBy(node.target, given);
    if (mode) this.#signsOf[mode] ??= node.target.split(".")[3]!;
    const stores = node.outputs.slice(0, call.handedBack.length).map((output, i) => {
      const argument = call.handedBack[i];
      if (!argument) return this.#store(output, scope);
      this.#name(output, argument.slots[0], scope);
      return () => {};
    });
    const run: Step["run"] = (frame) => {
      const results = call.run(frame);
      for (let i = 0; i < stores.length; i++) stores[i]!(frame, results[i]);
    };
    if (operands.some(({ slots }) => slots.some((slot) => this.#activations.has(slot)))) {
      for (const slot of call.written.flatMap(({ slots }) => slots)) this.#activations.add(slot);
      return run;
    }
    // Hugging Face's models turn autocast off around their rotary angles only if it is on, so an export lacks that
    // region. bfloat16 cannot even count past 256, so what derives from integers and buffers alone is never lowered.
    if (this.#autocastRegions > 0) return run;
    return (frame) =>
      frame.autocast ? autocast(deviceType(frame), { enabled: false }, () => run(frame)) : run(frame);
  }

  /** The steps of a subgraph that always runs, whose outputs can therefore stay in their slots. */
  #region({ node, scope, subgraphs }: Call, inputs: Operand[]): Step[] {
    const { steps, outputs } = this.#block(
      subgraphs[0]!,
      inputs.map(({ slots }) => slots[0]),
    );
    const results = outputs.flatMap(({ slots }) => (slots.length > 0 ? slots : [undefined]));
    const names = node.outputs.flatMap((output) => namesOf(output) ?? [undefined]);
    names.forEach((name, i) => name !== undefined && this.#name({ as_name: name }, results[i], scope));
    return steps;
  }

  #gradRegion(call: Call): Step["run"] {
    const [enabled, ...inputs] = call.operands;
    const steps = this.#region(call, inputs);
    const within = enabled!.constant ? enableGrad : noGrad;
    return (frame) => within(() => runSteps(steps, frame));
  }

  #autocastRegion(call: Call): Step["run"] {
    const [type, dtype, enabled] = call.operands.map(({ constant }) => constant);
    const isLowered = dtype === null || dtype === "bfloat16" || dtype === "float16";
    const options: AutocastOptions =
      enabled && isLowered ? { dtype: dtype ?? undefined } : { enabled: false };
    if (type !== "cpu" && type !== "cuda") throw malformed(`it has autocast on ${describe(type)}`);
    this.#autocastRegions++;
    const steps = this.#region(call, call.operands.slice(4));
    this.#autocastRegions--;
    return (frame) =>
      autocast(type === this.#home ? deviceType(frame) : type, options, () => runSteps(steps, frame));
  }

  #cond({ node, scope, operands, subgraphs, step }: Call): Step["run"] {
    const [predicate, ...rest] = operands;
    const inputs = rest.flatMap(({ slots }) => slots);
    const [ifTrue, ifFalse] = subgraphs.map((subgraph) => this.#block(subgraph, inputs));
    for (const { slots } of [...ifTrue!.outputs, ...ifFalse!.outputs]) {
      for (const slot of slots) this.#lastReaders.set(slot, step);
    }
    const names = node.outputs.flatMap((output) => namesOf(output) ?? [undefined]);
    const stores = names.map((name) => this.#store(name ? { as_name: name } : { as_none: true }, scope));
    return (frame) => {
      const condition = predicate!.read(frame);
      const branch = (isTensor(condition) ? condition.item() : condition) ? ifTrue! : ifFalse!;
      runSteps(branch.steps, frame);
      stores.forEach((store, i) => {
        const value = branch.outputs[i]?.read(frame);
        store(frame, isTensor(value) ? (alias(value) as Tensor) : value);
      });
    };
  }
}

/** A node that is being compiled. `operands` and `given` leave out its subgraphs. */
interface Call {
  node: GraphNode;
  scope: Scope;
  operands: Operand[];
  given: Map<string, Operand>;
  subgraphs: Graph[];
  step: Step;
}
