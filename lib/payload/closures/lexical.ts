import type { AnyNode } from "acorn";
import type { Rewrite } from "./rewrite.js";
import { contains, walk } from "./syntax.js";

/**
 * What a function takes from the code around it that is not a variable, so that V8 does not show it:
 * an arrow's `this`, a method's `super`, a #private name of the enclosing class.
 */
export function borrowedKeyword(rewrite: Rewrite): string | undefined {
  const { node: root } = rewrite;
  const isArrow = root.type === "ArrowFunctionExpression";
  let found: string | undefined;
  rewrite.walk((node, parent) => {
    if (node !== root && hasOwnThis(node, parent)) return false;
    if (node.type === "Super" && !root.type.startsWith("Class")) found ??= "super";
    if (isArrow && node.type === "ThisExpression") found ??= "this";
    if (isArrow && node.type === "MetaProperty" && node.meta.name === "new") found ??= "new.target";
    return true;
  });
  if (isArrow && rewrite.freeVariables().has("arguments")) found ??= "arguments";
  return found ?? foreignPrivateName(rewrite);
}

function hasOwnThis(node: AnyNode, parent: AnyNode | undefined): boolean {
  if (parent?.type === "PropertyDefinition") return parent.value === node;
  return (
    node.type === "FunctionExpression" || node.type === "FunctionDeclaration" || node.type === "StaticBlock"
  );
}

function foreignPrivateName(rewrite: Rewrite): string | undefined {
  const declarations: { name: string; body: AnyNode }[] = [];
  walk(rewrite.node, (body) => {
    for (const member of body.type === "ClassBody" ? body.body : []) {
      if ("key" in member && member.key.type === "PrivateIdentifier")
        declarations.push({ name: member.key.name, body });
    }
  });
  let found: string | undefined;
  rewrite.walk((node) => {
    if (node.type !== "PrivateIdentifier") return;
    if (!declarations.some(({ name, body }) => name === node.name && contains(body, node)))
      found ??= `#${node.name}`;
  });
  return found;
}
