import type { AnyNode, Identifier, Options, Program } from "acorn";
import { ownRequire } from "../../support/system/package.js";

// The parts of eslint-scope's model that we read, in terms of acorn's nodes.
export interface Scope {
  type: string;
  block: AnyNode;
  upper: Scope | null;
  isStrict: boolean;
  set: Map<string, Variable>;
  /** The references that nothing inside the scope declares. */
  through: Reference[];
}

export interface Variable {
  name: string;
  scope: Scope;
  defs: { name: Identifier; node: AnyNode }[];
  references: Reference[];
}

export interface Reference {
  identifier: Identifier;
  init?: boolean;
  isWrite(): boolean;
}

export interface Token {
  start: number;
  end: number;
  isTemplateText: boolean;
}

/** Fills `tokens`, if it is given. */
export function parse(source: string, sourceType: Options["sourceType"], tokens?: Token[]): Program {
  return (ownRequire("acorn") as typeof import("acorn")).parse(source, {
    ecmaVersion: "latest",
    sourceType,
    ranges: true,
    onToken:
      tokens &&
      (({ start, end, type }) =>
        void tokens.push({ start, end, isTemplateText: /template/i.test(type.label) })),
    // V8 has accepted this text, in a setting that we do not see.
    allowReturnOutsideFunction: true,
    allowSuperOutsideMethod: true,
    checkPrivateFields: false,
  });
}

/** Every scope of a program, each before those inside it. */
export function analyzeScopes(program: Program): Scope[] {
  const { analyze } = ownRequire("eslint-scope") as {
    analyze: (tree: Program, options: object) => { scopes: Scope[] };
  };
  return analyze(program, { ecmaVersion: 2026, sourceType: program.sourceType, ignoreEval: true }).scopes;
}

/** Visits a tree from the top. The visitor returns false to leave out what is below a node. */
export function walk(
  node: AnyNode,
  visit: (node: AnyNode, parent?: AnyNode) => boolean | void,
  parent?: AnyNode,
): void {
  if (visit(node, parent) === false) return;
  for (const child of Object.values(node).flat() as Partial<AnyNode>[]) {
    if (typeof child?.type === "string") walk(child as AnyNode, visit, node);
  }
}

export function declarationOf(name: string, from: Scope | null): Variable | undefined {
  return from ? (from.set.get(name) ?? declarationOf(name, from.upper)) : undefined;
}

export function stringOf(node: AnyNode | null | undefined): string | undefined {
  if (node?.type === "TemplateLiteral" && node.expressions.length === 0)
    return node.quasis[0]?.value.cooked ?? undefined;
  return node?.type === "Literal" && typeof node.value === "string" ? node.value : undefined;
}

/** The name in `a.name`, `{ name: a }` or `import { name as a }`. */
export function keyOf(key: AnyNode, computed = false): string | undefined {
  return key.type === "Identifier" && !computed ? key.name : stringOf(key);
}

export function contains(outer: { start: number; end: number }, inner: AnyNode): boolean {
  return outer.start <= inner.start && inner.end <= outer.end;
}
