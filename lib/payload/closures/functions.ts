import { Untransferable } from "../codecs.js";
import { CREATE_INSIDE } from "../encode/advice.js";
import { constructorOf, encodeProperties, isShapedPrototype } from "../encode/objects.js";
import type { GraphWriter } from "../encode/writer.js";
import type { CodeNode, Contents, FunctionNode } from "../format.js";
import { identifyClass } from "../identity.js";
import { isTypeScript } from "../project.js";
import { type Declared, prepareClass } from "./classes.js";
import { Rewrite } from "./rewrite.js";
import { borrowedKeyword } from "./lexical.js";
import { MethodIndex } from "./methods.js";
import { type Provenance, unreadable } from "./provenance.js";
import { type Capture, shareVariables } from "./shared-variables.js";
import { captureVariables, indexImports, type EncodeContext } from "./variables.js";

const IMPLICIT_KEYS = new Set<string | symbol>(["length", "arguments", "caller"]);

/** Encodes functions and classes by value: their text, what they capture, and their properties. */
export class FunctionEncoder {
  readonly #provenance: Provenance;
  readonly #context: EncodeContext;
  readonly #methods = new MethodIndex();
  readonly #rewrites = new Map<FunctionNode, Rewrite>();
  readonly #captures: Capture[] = [];

  constructor(provenance: Provenance, context: EncodeContext) {
    this.#provenance = provenance;
    this.#context = context;
  }

  encode(callable: Function): CodeNode {
    const { writer, modules } = this.#context;
    const internals = this.#provenance.internalsOf(callable);
    if (internals.bound) {
      const { target, receiver, args } = internals.bound;
      this.#methods.addClassesOf(receiver);
      return {
        kind: "bound",
        target: writer.ref(target, { variable: "the function that it binds" }),
        receiver: writer.ref(receiver, { variable: "this" }),
        args: args.map((arg, position) => writer.ref(arg, { variable: `arguments[${position}]` })),
        ...contentsOf(callable, writer),
      };
    }
    if (this.#provenance.authorOf(callable) === "runtime") {
      throw new Untransferable(`${nameOf(callable)}, which Node or an addon made,`, CREATE_INSIDE);
    }

    const script = this.#provenance.scriptOf(callable);
    const literal = script.locate(Function.prototype.toString.call(callable), internals.location!);
    if (!literal) throw unreadable("whose text cannot be found");
    const rewrite = new Rewrite(script, literal);
    this.#methods.addClassesOf(callable);
    const declared = rewrite.node.type.startsWith("Class")
      ? prepareClass(callable, internals, rewrite, writer)
      : undefined;
    const keyword = borrowedKeyword(rewrite);
    if (keyword) return this.#encodeAsMember(callable, rewrite, keyword);
    // Inside a declaration, its name is the outer variable, which may have been given another value.
    if (rewrite.node.type === "FunctionDeclaration" && rewrite.node.id)
      rewrite.replace(rewrite.node.id, " ".repeat(rewrite.node.id.name.length));

    indexImports(rewrite, internals.scopes, this.#context);
    this.#captures.push(...captureVariables(rewrite, internals.scopes, this.#context));
    const file = modules.relative(script.file);
    modules.metCompiledScript ||= script.isCompiled && isTypeScript(script.file);
    const node: FunctionNode = {
      kind: "function",
      program: "",
      file,
      lineOffset: 0,
      early: rewrite.early,
      captured: [],
    };
    this.#rewrites.set(node, rewrite);
    return Object.assign(
      node,
      contentsOf(callable, writer, declared),
      instancesOf(callable, writer, declared),
    );
  }

  /** Which variables are shared is known only when every function has been seen. */
  finish(): void {
    shareVariables(this.#captures, this.#context.writer);
    for (const [node, rewrite] of this.#rewrites)
      Object.assign(node, rewrite.toProgram(), { captured: [...rewrite.captured.values()] });
  }

  #encodeAsMember(callable: Function, { literal, script, node }: Rewrite, keyword: string): CodeNode {
    const { writer } = this.#context;
    const isInClass = script.parentOf(node)?.type === "MethodDefinition";
    const member = isInClass ? this.#methods.get(callable) : undefined;
    if (member)
      return {
        kind: "member",
        of: writer.ref(member.holder, { variable: "its class" }),
        key: writer.ref(member.key, member.key),
      };
    const advice = literal.isMethod
      ? "Make it a method of a class, and bind it to an instance."
      : "Copy what it needs into a variable first (const self = this), or use a method and bind() it.";
    throw new Untransferable(
      `${nameOf(callable)}, which uses the \`${keyword}\` of the code around it,`,
      advice,
    );
  }
}

function nameOf(callable: Function): string {
  return callable.name ? `the function ${callable.name}` : "a function";
}

function isImplicit(callable: Function, key: string | symbol): boolean {
  return IMPLICIT_KEYS.has(key) && !Object.prototype.propertyIsEnumerable.call(callable, key);
}

function hasOwnPrototype(callable: Function): boolean {
  return (
    Object.hasOwn(callable, "prototype") && constructorOf(Object(callable.prototype) as object) === callable
  );
}

function contentsOf(callable: Function, writer: GraphWriter, declared?: Declared): Contents {
  // A constructor's prototype is made with it, as is a generator's; any other was assigned.
  const keepsPrototype = hasOwnPrototype(callable) || Symbol.toStringTag in callable;
  const keys = Reflect.ownKeys(callable).filter(
    (key) =>
      !isImplicit(callable, key) &&
      !(key === "prototype" && keepsPrototype) &&
      !declared?.get(callable)?.has(key),
  );
  const contents: Contents = { properties: encodeProperties(callable, keys, writer) };
  const parent: unknown = Object.getPrototypeOf(callable);
  if (typeof parent === "function" && Object.hasOwn(parent, "prototype")) {
    contents.prototype = writer.ref(parent, { variable: "its base class" });
  }
  return contents;
}

function instancesOf(
  callable: Function,
  writer: GraphWriter,
  declared?: Declared,
): Pick<FunctionNode, "instances" | "classId"> {
  if (!hasOwnPrototype(callable)) return {};
  const prototype = callable.prototype as object;
  const parent = Object.getPrototypeOf(prototype) as object | null;
  const keys = Reflect.ownKeys(prototype).filter(
    (key) => key !== "constructor" && !declared?.get(prototype)?.has(key),
  );
  const instances: Contents = { properties: encodeProperties(prototype, keys, writer) };
  if (parent === null || !isShapedPrototype(parent))
    instances.prototype = writer.ref(parent, { variable: "its base class" });
  const isClass = declared !== undefined || keys.length > 0;
  return { instances, classId: isClass ? identifyClass(callable) : undefined };
}
