import type { Class, MethodDefinition } from "acorn";
import { Untransferable } from "../codecs.js";
import type { GraphWriter } from "../encode/writer.js";
import { type Rewrite, PREFIX } from "./rewrite.js";
import type { Internals } from "./inspector.js";
import { isStandardGlobal } from "./references.js";
import { contains, parse } from "./syntax.js";

/** The properties that a class's text defines, on the class and on its prototype. */
export type Declared = Map<object, Set<string | symbol>>;

/**
 * Takes out of a class all that would run when it is defined: the `extends` expression, computed keys, static
 * initialisers and static blocks. They have run once already, and their outcome travels instead.
 */
export function prepareClass(
  constructor: Function,
  internals: Internals,
  rewrite: Rewrite,
  writer: GraphWriter,
): Declared {
  const { superClass, body } = rewrite.node as Class;
  const prototype = constructor.prototype as object;
  const declared: Declared = new Map([constructor, prototype].map((holder) => [holder, new Set()]));
  if (superClass) {
    const base: unknown =
      Object.getPrototypeOf(prototype) === null ? null : Object.getPrototypeOf(constructor);
    rewrite.replace(superClass, ` ${rewrite.addEarly(writer.ref(base, { variable: "its base class" }))}`);
  }

  const restores: string[] = [];
  for (const member of body.body) {
    if (member.type === "StaticBlock") rewrite.replace(member, ";");
    else if (member.type === "MethodDefinition") {
      if (member.kind === "constructor" || member.key.type === "PrivateIdentifier") continue;
      const holder = member.static ? constructor : prototype;
      const key = keyOfMethod(holder, member, rewrite);
      if (key === undefined) rewrite.replace(member, ";");
      else declared.get(holder)!.add(key);
      if (key !== undefined && member.computed)
        rewrite.replace(member.key, rewrite.addEarly(writer.ref(key, key)));
    } else if (member.static && member.key.type === "PrivateIdentifier") {
      const name = `#${member.key.name}`;
      const variable = `${PREFIX}static${restores.length}`;
      rewrite.replace(member, `static ${name};`);
      rewrite.captured.set(variable, writer.ref(new Map(internals.privateFields).get(name), name));
      restores.push(`this.${name} = ${variable};`);
    } else if (member.static) rewrite.replace(member, ";");
    else if (member.computed) {
      // V8 keeps neither the key of such a field nor the variables that only the key uses.
      const inKey = rewrite.literal.scope.through.filter(({ identifier }) =>
        contains(member.key, identifier),
      );
      if (inKey.every(({ identifier: { name } }) => name in globalThis && isStandardGlobal(name))) continue;
      throw new Untransferable(
        `a class with the computed field [${rewrite.script.textOf(member.key)}]`,
        "Assign that field in the constructor, or import the class from a module of its own.",
      );
    }
  }

  if (restores.length > 0) {
    rewrite.splice(
      body.end - 1,
      body.end - 1,
      `; static { ${PREFIX}restore = () => { ${restores.join(" ")} }; }`,
    );
    rewrite.epilogue = `${PREFIX}restore();`;
  }
  return declared;
}

/** Undefined for a method that has since been replaced or deleted. */
function keyOfMethod(
  holder: object,
  member: MethodDefinition,
  rewrite: Rewrite,
): string | symbol | undefined {
  const text = rewrite.script.textOf(member).replace(member.static ? /^static\s*/ : "", "");
  return Reflect.ownKeys(holder).find((key) => {
    const method: unknown = Reflect.get(
      Object.getOwnPropertyDescriptor(holder, key)!,
      member.kind === "method" ? "value" : member.kind,
    );
    return typeof method === "function" && Function.prototype.toString.call(method) === text;
  });
}

/** A #private member that each instance gets from the constructor, which is the only way to get one. */
export function privateMemberOf(constructor: Function): string | undefined {
  const text = Function.prototype.toString.call(constructor);
  if (!text.startsWith("class") || !text.includes("#")) return undefined;
  const [statement] = parse(`(${text})`, "module").body;
  if (statement?.type !== "ExpressionStatement" || statement.expression.type !== "ClassExpression")
    return undefined;
  for (const member of statement.expression.body.body) {
    if (member.type !== "StaticBlock" && !member.static && member.key.type === "PrivateIdentifier")
      return `#${member.key.name}`;
  }
  return undefined;
}
