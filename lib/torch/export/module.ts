// These classes keep their state in ordinary fields, so that they travel and are copied as any module is.

import { warnOnce } from "../../support/validation/warnings.js";
import type { HookHandle } from "../autograd/tensor-hooks.js";
import { camelCase } from "../dispatch/signature.js";
import { forwardWrapperOf, type ForwardWrapper } from "../nn/hooks.js";
import { Module, type Untyped } from "../nn/module.js";
import { join } from "../nn/names.js";
import { Parameter } from "../nn/parameter.js";
import { outsideScope } from "../scope.js";
import { checkTensor, type Tensor } from "../tensor.js";
import type { Program } from "./program.js";
import { malformed } from "./schema.js";

/** A graph, and the tensors that only it reads. */
export interface LoadedGraph {
  program: Program;
  constants: Map<string, Tensor>;
}

/** Holds the tensors of one of Python's submodules, under camelCase names. Its code is part of the root's graph. */
export class ExportedSubmodule extends Module {
  [member: string]: Untyped;

  /** Python's name for each field. */
  private readonly _names = new Map<string, string>();

  forward(..._inputs: Untyped[]): Untyped {
    throw new TypeError(
      "An exported model runs only as a whole. Export this submodule by itself to call it.",
    );
  }

  override registerForwardPreHook(hook: (module: this, inputs: Untyped[]) => unknown): HookHandle {
    this._checkIsCalled();
    return super.registerForwardPreHook(hook);
  }

  override registerForwardHook(
    hook: (module: this, inputs: Untyped[], output: Untyped) => unknown,
  ): HookHandle {
    this._checkIsCalled();
    return super.registerForwardHook(hook);
  }

  private _checkIsCalled(): void {
    if (!(this instanceof ExportedModule))
      throw new TypeError(
        "A hook here would never run, since an exported model runs as one graph. Put it on the whole model.",
      );
  }

  protected override keyOf(field: string): string {
    return this._names.get(field) ?? field;
  }

  /** Makes the submodules on `path` that are not there yet. */
  protected _submoduleAt(path: string[]): ExportedSubmodule {
    return path.reduce((parent: ExportedSubmodule, name) => parent._child(name), this);
  }

  protected _hold(key: string, tensor: Tensor, persistent: boolean): void {
    const path = key.split(".");
    const holder = this._submoduleAt(path.slice(0, -1));
    const field = holder._fieldFor(path.at(-1)!);
    if (field in holder) throw malformed(`it has two members named "${key}"`);
    if (!(tensor instanceof Parameter)) holder.registerBuffer(field, tensor, { persistent });
    holder[field] = tensor; // not the buffer's own copy of the handle, so that tied buffers stay one
  }

  /** A user may have assigned to a field, as in any Module, so this is asked before each call. */
  protected _gather(
    path: string,
    training: boolean,
    into: Map<string, unknown>,
    wrappers: Map<string, ForwardWrapper>,
  ): void {
    const wrapper = path !== "" && forwardWrapperOf(this);
    if (wrapper) wrappers.set(path, wrapper);
    if (this.training !== training) {
      throw new Error(
        `${path} is in another mode than the rest of the exported model, but a graph has one mode throughout. ` +
          "Override train() in Python to keep that submodule in its mode, and export again.",
      );
    }
    for (const [field, name] of this._names) {
      const value: unknown = this[field];
      if (value instanceof ExportedSubmodule) value._gather(join(path, name), training, into, wrappers);
      else if (value instanceof Module) {
        throw new TypeError(
          `${join(path, name)} was replaced by a ${value.constructor.name}, which the exported graph would not ` +
            "call. Replace it in Python, and export again.",
        );
      } else into.set(join(path, name), value);
    }
  }

  private _child(name: string): ExportedSubmodule {
    const child: unknown = (this[this._fieldFor(name)] ??= new ExportedSubmodule());
    if (child instanceof ExportedSubmodule) return child;
    throw malformed(`"${name}" is both a tensor and a module`);
  }

  private _fieldFor(name: string): string {
    if (name === "") throw malformed("a parameter or a buffer has an empty name");
    let field = camelCase(name);
    while (this._names.get(field) !== name && (field in this || field === "_keyOrder")) field += "_";
    this._names.set(field, name);
    return field;
  }
}

/** A model that `torch.export` traced in Python. Its parameters, buffers and submodules are fields, in camelCase. */
export class ExportedModule extends ExportedSubmodule {
  private readonly _graphs: { main: LoadedGraph; evaluation: LoadedGraph | undefined };

  /** `tensors` has the main graph's parameters and buffers, by key. */
  constructor(main: LoadedGraph, evaluation: LoadedGraph | undefined, tensors: Map<string, Tensor>) {
    super();
    this._graphs = { main, evaluation };
    const { state, modulePaths, graph } = main.program;
    const held = state.filter(({ kind }) => kind !== "constant");
    const holders = new Set(held.map(({ key }) => key.slice(0, Math.max(key.lastIndexOf("."), 0))));
    for (const path of modulePaths) {
      if (path !== "" && holders.has(path)) this._submoduleAt(path.split("."));
    }
    for (const { key, persistent } of held) this._hold(key, tensors.get(key)!, persistent);
    if (!evaluation && graph.mode === "evaluation") this.eval();
  }

  /** Takes the export's arguments by position, or in a last object under Python's own names. */
  override forward(...inputs: Untyped[]): Untyped {
    const { program, constants } = this._graphFor(this.training);
    const [fields, wrappers] = [new Map<string, unknown>(), new Map<string, ForwardWrapper>()];
    this._gather("", this.training, fields, wrappers);
    const held = program.state.map(({ kind, key }) => {
      if (kind === "constant") return undefined;
      const tensor = fields.get(key);
      checkTensor(key, tensor);
      return tensor;
    });
    const device = held.find(Boolean)?.device;
    const state = program.state.map(({ key, meta }, i) => {
      const tensor = held[i] ?? constants.get(key)!;
      if (held[i] || !device || tensor.device === device || meta.device.type !== program.home) return tensor;
      return constants
        .set(
          key,
          outsideScope(() => tensor.to(device)),
        )
        .get(key)!;
    });
    return program.call(state, inputs, device, wrappers);
  }

  override train(mode = true): this {
    if (typeof mode === "boolean") this._graphFor(mode);
    return super.train(mode);
  }

  private _graphFor(training: boolean): LoadedGraph {
    const { main, evaluation } = this._graphs;
    if (evaluation) return training ? main : evaluation;
    const { mode, modeShownBy } = main.program.graph;
    const fix =
      'Export both modes, and load them with torch.export.load("model.pt2", { eval: "model-eval.pt2" }).';
    if (!training && mode === "training") {
      throw new Error(
        `This model has no graph for eval(): it was exported in training mode, which is fixed in its ${modeShownBy}. ${fix}`,
      );
    }
    if (training && mode === "evaluation") {
      warnOnce(
        `This model was exported in evaluation mode, so its ${modeShownBy} stays in that mode in training. ${fix}`,
      );
    } else if (!training && !mode) {
      warnOnce(
        "This exported model has one graph, which eval() runs unchanged. It has no dropout or BatchNorm, so that " +
          `is right unless its Python code reads self.training. ${fix}`,
      );
    }
    return main;
  }
}
