import type { AnyNode } from "acorn";
import { Untransferable } from "../codecs.js";
import type { ReferenceChain } from "../encode/chain.js";
import type { GraphWriter } from "../encode/writer.js";
import type { Rewrite } from "./rewrite.js";
import type { LiveScope } from "./inspector.js";
import { peek } from "./references.js";
import type { Reference, Variable } from "./syntax.js";

/** One function's use of one variable that goes by value. */
export interface Capture {
  name: string;
  rewrite: Rewrite;
  references: Reference[];
  /** Undefined for a global, and for a variable from another line of the REPL. */
  declaration: Variable | undefined;
  scope: LiveScope;
  chain: ReferenceChain | undefined;
}

/**
 * Each function gets a copy of the variables that it captures. Where one function assigns a variable that another
 * uses, they get one cell instead. V8 shows only copies of scopes, so two functions are taken to be from the same
 * run of a scope when all of its variables are the same for both.
 */
export function shareVariables(captures: Capture[], writer: GraphWriter): void {
  const byDeclaration = new Map<unknown, Capture[]>();
  for (const capture of captures) {
    const key = isGlobal(capture) ? capture.name : capture.declaration;
    if (!byDeclaration.has(key)) byDeclaration.set(key, []);
    byDeclaration.get(key)!.push(capture);
  }
  for (const group of [...byDeclaration.values()].filter(isAssigned).flatMap(splitByRun)) {
    if (group.length < 2 || !isAssigned(group) || !isOneRun(group, writer)) continue;
    const { name, rewrite } = group[0]!;
    const cell = writer.add({ kind: "object", properties: [["value", rewrite.captured.get(name)]] });
    for (const capture of group) {
      capture.rewrite.captured.set(name, cell);
      capture.rewrite.redirect(capture.references, "value");
    }
  }
}

function isGlobal({ scope }: Capture): boolean {
  return scope.description === "Global" || scope.description === "Script";
}

function isAssigned(group: Capture[]): boolean {
  return group.some(({ references }) => references.some((reference) => reference.isWrite()));
}

function splitByRun(group: Capture[]): Capture[][] {
  const runs: Capture[][] = [];
  for (const capture of group) {
    const run = runs.find(
      ([first]) => isGlobal(capture) || looksAlike(first!.scope.object, capture.scope.object),
    );
    if (run) run.push(capture);
    else runs.push([capture]);
  }
  return runs;
}

function looksAlike(a: object, b: object): boolean {
  return Object.keys(a).every((name) => Object.is(peek(a, name), peek(b, name)));
}

/** Two closures of a literal that each run of the scope evaluates just once prove that there were two runs. */
function isOneRun(group: Capture[], writer: GraphWriter): boolean {
  const singles = group.filter(isMadeOncePerRun).map(({ rewrite }) => rewrite.node);
  if (new Set(singles).size === singles.length) return true;
  if (group.every(({ rewrite }) => rewrite.node === singles[0])) return false;
  const { name, chain } = group[0]!;
  writer.chain = { holder: chain, step: { variable: name } };
  throw new Untransferable(
    `the variable ${name}, of which there are several that look alike,`,
    `Which functions share which ${name} cannot be told. Keep it in an object (const state = { ${name} }), and assign the property.`,
  );
}

function isMadeOncePerRun({ rewrite, declaration }: Capture): boolean {
  if (!declaration) return false;
  const repeats = /Function|^(?:For|While|DoWhile)|^PropertyDefinition$/;
  let node: AnyNode | undefined = rewrite.script.parentOf(rewrite.node);
  while (node && node !== declaration.scope.block && !repeats.test(node.type))
    node = rewrite.script.parentOf(node);
  return node === declaration.scope.block;
}
