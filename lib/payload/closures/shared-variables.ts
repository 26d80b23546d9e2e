import type { AnyNode } from "acorn";
import { Untransferable } from "../codecs.js";
import type { Trail } from "../encode/trail.js";
import type { GraphWriter } from "../encode/writer.js";
import type { Draft } from "./draft.js";
import type { LiveScope } from "./inspector.js";
import { peek } from "./references.js";
import type { Reference, Variable } from "./syntax.js";

/** One function's use of one variable that goes by value. */
export interface Capture {
  name: string;
  draft: Draft;
  references: Reference[];
  /** Undefined for a global, and for a variable from another line of the REPL. */
  declaration: Variable | undefined;
  scope: LiveScope;
  trail: Trail | undefined;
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
    const { name, draft } = group[0]!;
    const cell = writer.add({ kind: "object", properties: [["value", draft.captured.get(name)]] });
    for (const capture of group) {
      capture.draft.captured.set(name, cell);
      capture.draft.redirect(capture.references, "value");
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
  const singles = group.filter(isMadeOncePerRun).map(({ draft }) => draft.node);
  if (new Set(singles).size === singles.length) return true;
  if (group.every(({ draft }) => draft.node === singles[0])) return false;
  const { name, trail } = group[0]!;
  writer.trail = { holder: trail, step: { variable: name } };
  throw new Untransferable(
    `the variable ${name}, of which there are several that look alike,`,
    `Which functions share which ${name} cannot be told. Keep it in an object (const state = { ${name} }), and assign the property.`,
  );
}

function isMadeOncePerRun({ draft, declaration }: Capture): boolean {
  if (!declaration) return false;
  const repeats = /Function|^(?:For|While|DoWhile)|^PropertyDefinition$/;
  let node: AnyNode | undefined = draft.script.parentOf(draft.node);
  while (node && node !== declaration.scope.block && !repeats.test(node.type))
    node = draft.script.parentOf(node);
  return node === declaration.scope.block;
}
