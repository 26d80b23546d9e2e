import { addon } from "../../addon/addon.js";
import type { Handle, ScriptModuleDescription } from "../../addon/tensor-api.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { camelCase } from "../dispatch/signature.js";
import { makeRoom } from "../memory.js";
import { Module, type Untyped } from "../nn/module.js";
import { Parameter } from "../nn/parameter.js";
import { fromScriptValue, toScriptValue } from "./values.js";
import { checkTensor, handleOf, internal, Tensor } from "../tensor.js";

type Method = ScriptModuleDescription["methods"][number];

/** A TorchScript module. Its parameters, buffers, submodules and exported methods are fields, in camelCase. */
export class ScriptModule extends Module {
  [member: string]: Untyped;

  readonly #native: ScriptModuleDescription["native"];
  readonly #forward: Method | undefined;
  /** Python's name for each field. */
  readonly #names = new Map<string, string>();
  readonly #tensors: { field: string; name: string; isBuffer: boolean }[] = [];
  readonly #children: ScriptModule[] = [];

  /** `tied` has the tensors met so far in the whole model, so that one held twice stays one. */
  constructor(
    { native, training, members, methods }: ScriptModuleDescription,
    tied = new Map<string, Tensor>(),
  ) {
    super();
    this.#native = native;
    this.#forward = methods.find(({ name }) => name === "forward");
    this.training = training;
    for (const member of members) {
      const field = this.#fieldFor(member.name);
      if ("module" in member) this.#addChild(field, new ScriptModule(member.module, tied));
      else this.#addTensor(field, member, tied);
    }
    for (const method of methods.filter((each) => each !== this.#forward)) {
      const value = (...args: unknown[]) => this.#call(method, args);
      Object.defineProperty(this, this.#fieldFor(method.name), { value });
    }
  }

  forward(...inputs: Untyped[]): Untyped {
    if (!this.#forward) throw new TypeError("This TorchScript module was saved without a forward method.");
    return this.#call(this.#forward, inputs);
  }

  protected override keyOf(field: string): string {
    return this.#names.get(field) ?? field;
  }

  #fieldFor(name: string): string {
    let field = camelCase(name);
    while (field in this) field += "_";
    this.#names.set(field, name);
    return field;
  }

  /** Read-only, since the compiled code would go on calling the original. */
  #addChild(field: string, child: ScriptModule): void {
    Object.defineProperty(this, field, { value: child, enumerable: true });
    this.#children.push(child);
  }

  #addTensor(
    field: string,
    member: { name: string; identity: string } & ({ parameter: Handle } | { buffer: Handle }),
    tied: Map<string, Tensor>,
  ): void {
    const isBuffer = "buffer" in member;
    const loaded = new Tensor(internal, isBuffer ? member.buffer : member.parameter);
    const tensor = isBuffer ? this.registerBuffer(field, loaded) : new Parameter(loaded, loaded.requiresGrad);
    if (!tied.has(member.identity)) tied.set(member.identity, tensor);
    this[field] = tied.get(member.identity);
    this.#tensors.push({ field, name: member.name, isBuffer });
  }

  #call({ name, parameters }: Method, args: unknown[]): unknown {
    const label = `${camelCase(name)}()`;
    if (args.length > parameters.length) {
      throw new TypeError(
        `${label} takes (${parameters.join(", ")}), but received ${args.length} arguments.`,
      );
    }
    makeRoom();
    this.#shareState();
    const result = addon.callScriptMethod(this.#native, name, args.map(toScriptValue));
    if (typeof result === "object" && result !== null && "mismatch" in result) {
      const { mismatch, expected } = result;
      throw invalidArgument(
        `${parameters[mismatch]} of ${label}`,
        `TorchScript's ${expected}`,
        args[mismatch],
      );
    }
    this.#followBuffers();
    return fromScriptValue(result);
  }

  /** The fields are the truth, as in any Module: the script is handed what they hold before each call. */
  #shareState(): void {
    addon.setScriptTraining(this.#native, this.training);
    for (const { field, name } of this.#tensors) {
      const tensor: unknown = this[field];
      checkTensor(field, tensor);
      addon.setScriptTensor(this.#native, name, handleOf(tensor));
    }
    for (const child of this.#children) child.#shareState();
  }

  #followBuffers(): void {
    for (const { field, name, isBuffer } of this.#tensors) {
      if (isBuffer) addon.followScriptTensor(this.#native, name, handleOf(this[field] as Tensor));
    }
    for (const child of this.#children) child.#followBuffers();
  }
}
