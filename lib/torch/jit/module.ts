import { addon } from "../../addon/addon.js";
import type { ScriptModuleDescription } from "../../addon/tensor-api.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { camelCase } from "../dispatch/signature.js";
import { makeRoom, makeRoomForObject } from "../memory.js";
import { Module, type Untyped } from "../nn/module.js";
import { Parameter } from "../nn/parameter.js";
import { type Copy, copyHiddenState } from "../nn/utils/deep-copy.js";
import { fromScriptValue, toScriptValue } from "./values.js";
import { outsideScope } from "../scope.js";
import { checkTensor, handleOf, internal, Tensor } from "../tensor.js";

type Method = ScriptModuleDescription["methods"][number];

/** Under its name in Python. */
type Member = { name: string } & ({ child: ScriptModule } | { tensor: Tensor; isBuffer: boolean });

/** `tied` has the tensors met so far in the whole model, so that one held twice stays one. */
export function moduleFrom(
  { native, training, members, methods }: ScriptModuleDescription,
  tied = new Map<string, Tensor>(),
): ScriptModule {
  const loaded = members.map((member): Member => {
    const { name } = member;
    if ("module" in member) return { name, child: moduleFrom(member.module, tied) };
    const isBuffer = "buffer" in member;
    const data = new Tensor(internal, isBuffer ? member.buffer : member.parameter);
    if (!tied.has(member.identity)) {
      tied.set(
        member.identity,
        isBuffer ? outsideScope(() => data.detach()) : new Parameter(data, data.requiresGrad),
      );
    }
    return { name, tensor: tied.get(member.identity)!, isBuffer };
  });
  return Object.assign(new ScriptModule(native, loaded, methods), { training });
}

/** A TorchScript module. Its parameters, buffers, submodules and exported methods are fields, in camelCase. */
export class ScriptModule extends Module {
  [member: string]: Untyped;

  readonly #native: ScriptModuleDescription["native"];
  readonly #methods: Method[];
  readonly #forward: Method | undefined;
  /** Python's name for each field. */
  readonly #names = new Map<string, string>();
  readonly #tensors: { field: string; name: string; isBuffer: boolean }[] = [];
  readonly #children: ScriptModule[] = [];

  constructor(native: ScriptModuleDescription["native"], members: Member[], methods: Method[]) {
    super();
    this.#native = native;
    this.#methods = methods;
    this.#forward = methods.find(({ name }) => name === "forward");
    for (const member of members) {
      const field = this.#fieldFor(member.name);
      if ("child" in member) this.#addChild(field, member.child);
      else this.#addTensor(field, member);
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

  [copyHiddenState](copy: Copy): ScriptModule {
    const members = [...this.#names].flatMap(([field, name]): Member[] => {
      const value: unknown = this[field];
      if (value instanceof ScriptModule) return [{ name, child: copy(value) }];
      const held = this.#tensors.find((each) => each.field === field);
      return held ? [{ name, tensor: copy(value as Tensor), isBuffer: held.isBuffer }] : [];
    });
    makeRoomForObject();
    const children = this.#children.map((child) => copy(child).#native);
    return new ScriptModule(addon.copyScriptModule(this.#native, children), members, this.#methods);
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

  #addTensor(field: string, { name, tensor, isBuffer }: Extract<Member, { tensor: Tensor }>): void {
    if (isBuffer) this.registerBuffer(field, tensor);
    this[field] = tensor;
    this.#tensors.push({ field, name, isBuffer });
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

  /** A user may have assigned to a field, as in any Module, so the script gets what the fields hold before each call. */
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
