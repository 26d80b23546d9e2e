import { types } from "node:util";
import { checkNotExotic } from "../encode/advice.js";
import {
  constructorOf,
  encodeError,
  encodeOpaque,
  encodeProperties,
  isError,
  isNative,
  isShapedPrototype,
  shapeOf,
} from "../encode/objects.js";
import type { Encoder, GraphWriter } from "../encode/writer.js";
import type { CodeNode, GraphNode, NodeRef, Property } from "../format.js";
import { receivedClassId } from "../identity.js";
import { FunctionEncoder } from "./functions.js";
import { canRebuildError, checkInstance } from "./instances.js";
import { ModuleTable } from "./module-table.js";
import { Provenance } from "./provenance.js";
import { isNamespace, peek, type ExportPath } from "./references.js";
import { needOfVite } from "./vite-modules.js";

const ITS_CLASS = { variable: "its class" };

/** Encodes any value. What another process can import goes by reference, and all else by value. */
export class CodeEncoder implements Encoder, Disposable {
  readonly modules: ModuleTable;
  readonly #writer: GraphWriter;
  readonly #isReply: boolean;
  readonly #copiesViteModules: boolean;
  readonly #checkedPrototypes = new Set<object>();
  // Plain data needs neither of these.
  #provenance: Provenance | undefined;
  #functions: FunctionEncoder | undefined;

  constructor(writer: GraphWriter, projectRoot: string, isReply: boolean, copiesViteModules: boolean) {
    this.modules = new ModuleTable(writer, projectRoot);
    this.#writer = writer;
    this.#isReply = isReply;
    this.#copiesViteModules = copiesViteModules;
  }

  encode(value: object): GraphNode {
    const known = this.#provenance?.find(value);
    if (known) return this.#reference(known);
    checkNotExotic(value);
    return typeof value === "function" ? this.#encodeFunction(value) : this.#encodeObject(value);
  }

  finish(): void {
    this.#functions?.finish();
  }

  [Symbol.dispose](): void {
    this.#provenance?.[Symbol.dispose]();
  }

  #encodeFunction(callable: Function): GraphNode {
    const classId = this.#isReply ? receivedClassId(callable) : undefined;
    if (classId !== undefined) return { kind: "returned-class", classId, name: callable.name };
    const provenance = (this.#provenance ??= new Provenance());
    const where = provenance.whereExported(callable);
    if (where) return this.#reference(where);
    // One of JavaScript's own classes, from a `vm` context.
    if (isNative(callable) && callable.prototype && Object.hasOwn(globalThis, callable.name)) {
      return this.#reference({ path: [callable.name] });
    }
    this.#functions ??= new FunctionEncoder(provenance, {
      writer: this.#writer,
      modules: this.modules,
      index: provenance.index,
      needOfVite: (file) =>
        this.#copiesViteModules ? needOfVite(file, (each) => provenance.scriptAt(each)) : undefined,
      refTo: (target) => this.#refTo(target),
    });
    return this.#functions.encode(callable);
  }

  #encodeObject(value: object): GraphNode {
    const writer = this.#writer;
    const prototype = Object.getPrototypeOf(value) as object | null;
    if (value === process.env) return this.#reference({ path: ["process", "env"] });
    if (isNamespace(value)) return this.#encodeNamespace(value);
    const constructor = constructorOf(value);
    if (constructor) return { kind: "member", of: writer.ref(constructor, ITS_CLASS), key: "prototype" };
    const opaque = encodeOpaque(value, writer);
    if (opaque) return opaque;

    if (isError(value)) return this.#encodeError(value);

    const hasClass = prototype !== null && !isShapedPrototype(prototype);
    if (hasClass && !this.#checkedPrototypes.has(prototype)) {
      const stream = (["stdout", "stderr"] as const).find((name) => "fd" in value && value === process[name]);
      if (stream) return this.#reference({ path: ["process", stream] });
      checkInstance(value, (this.#provenance ??= new Provenance()));
      this.#checkedPrototypes.add(prototype);
    }

    const { node, keys } = shapeOf(value, writer);
    if (keys.length > 0) node.properties = encodeProperties(value, keys, writer);
    if (hasClass || prototype === null) node.prototype = writer.ref(prototype, { label: "" });
    if (!Object.isExtensible(value)) node.inextensible = true;
    return node;
  }

  /** Vite's exports are getters in the module's own text. Sent as such, they go on following its variables. */
  #encodeNamespace(namespace: object): GraphNode {
    const properties = Object.keys(namespace).flatMap((key): Property[] => {
      const { get } = types.isModuleNamespaceObject(namespace)
        ? {}
        : (Object.getOwnPropertyDescriptor(namespace, key) as { get?: Function });
      const isLive = get && this.#provenance?.authorOf(get) === "user" && String(get).includes("try {");
      return isLive
        ? encodeProperties(namespace, [key], this.#writer)
        : [[key, this.#writer.ref(peek(namespace, key), key)]];
    });
    return { kind: "object", prototype: null, properties };
  }

  /** An error is worth more than its class, so where that could not be rebuilt, it goes without. */
  #encodeError(error: Error): GraphNode {
    const node = encodeError(error, this.#writer);
    const prototype = Object.getPrototypeOf(error) as object;
    const errorClass = prototype && constructorOf(prototype);
    if (!errorClass || isNative(errorClass)) return node;
    const isRebuildable = canRebuildError(error, (this.#provenance ??= new Provenance()));
    return isRebuildable ? { ...node, prototype: this.#writer.ref(prototype, { label: "" }) } : node;
  }

  #refTo(where: ExportPath): NodeRef {
    const { module, interop, path } = where;
    return module && path.length === 0
      ? this.modules.ref(module, interop)
      : this.#writer.add(this.#reference(where));
  }

  #reference({ module, interop, path }: ExportPath): CodeNode {
    if (path.length > 0)
      return {
        kind: "member",
        of: this.#refTo({ module, interop, path: path.slice(0, -1) }),
        key: path.at(-1),
      };
    return module ? { kind: "module", address: this.modules.store(module), interop } : { kind: "global" };
  }
}
