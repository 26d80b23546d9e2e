import type { AnyNode } from "acorn";
import type { Encoded } from "../format.js";
import { type Gap, gapsIn } from "./layout.js";
import type { Literal, Script } from "./script.js";
import { contains, type Reference, walk } from "./syntax.js";

interface Edit {
  start: number;
  end: number;
  text: string;
}

/** The names that we add to a function's text. */
export const PREFIX = "__travel_";

/** A function's text on its way to becoming a program that rebuilds it. */
export class Rewrite {
  readonly script: Script;
  readonly literal: Literal;
  /** Values that the text needs as it is evaluated: a base class, a computed key. */
  readonly early: Encoded[] = [];
  /** Variables that are set afterwards, and so may lead back to the function. */
  readonly captured = new Map<string, Encoded>();
  /** Runs once the variables are set. */
  epilogue = "";
  readonly #edits: Edit[] = [];
  readonly #dropped: Edit[] = [];

  constructor(script: Script, literal: Literal) {
    this.script = script;
    this.literal = literal;
  }

  get node(): AnyNode {
    return this.literal.scope.block;
  }

  /** Replaces a node, keeping the lines after it where they were. What it referred to no longer travels. */
  replace(node: AnyNode, text: string): void {
    const edit = {
      start: node.start,
      end: node.end,
      text: this.script.isCompiled ? text : text + this.script.textOf(node).replaceAll(/[^\n]/g, ""),
    };
    this.#edits.push(edit);
    this.#dropped.push(edit);
  }

  splice(start: number, end: number, text: string): void {
    this.#edits.push({ start, end, text });
  }

  /** Gives the name under which the text can use the value. */
  addEarly(value: Encoded): string {
    return PREFIX + (this.early.push(value) - 1);
  }

  /** Visits what is left of the function. */
  walk(visit: (node: AnyNode, parent?: AnyNode) => boolean | void): void {
    walk(this.node, (node, parent) => this.#isKept(node) && visit(node, parent));
  }

  freeVariables(): Map<string, Reference[]> {
    const byName = new Map<string, Reference[]>();
    for (const reference of this.literal.scope.through) {
      const { name } = reference.identifier;
      if (this.#isKept(reference.identifier)) byName.set(name, [...(byName.get(name) ?? []), reference]);
    }
    return byName;
  }

  /** Has each use of a variable go to a property of it instead, where others see the same value. */
  redirect(references: Reference[], key: string): void {
    for (const identifier of new Set(references.map((reference) => reference.identifier))) {
      const parent = this.script.parentOf(identifier);
      const holder =
        parent?.type === "AssignmentPattern" && parent.left === identifier
          ? this.script.parentOf(parent)
          : parent;
      let text = identifier.name + (/^[a-z_$][\w$]*$/i.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`);
      if (holder?.type === "Property" && holder.shorthand) text = `${identifier.name}: ${text}`;
      // A call must not get the holder as its `this`; `(0, f)()` could join a line above that has no semicolon.
      if (parent?.type === "CallExpression" && parent.callee === identifier)
        text += `${parent.optional ? "?." : "."}bind(undefined)`;
      this.splice(identifier.start, identifier.end, text);
    }
  }

  /** The function has lines of its own, from the program's second on, and starts at the column where the user wrote it. */
  toProgram(): { program: string; lineOffset: number } {
    const { node, literal } = this;
    const origin = this.script.originalPosition(node.start);
    const names = [...this.captured.keys()].join(", ");
    const isGenerator = "generator" in node && node.generator;
    const method = `{ ${"async" in node && node.async ? "async " : ""}${isGenerator ? "*" : ""}method`;
    const program = [
      `(function (${this.early.map((_, index) => PREFIX + index).join(", ")}) { `,
      literal.scope.isStrict ? '"use strict"; ' : "",
      `let ${names ? `${names}, ` : ""}${PREFIX}restore; return [${literal.isMethod ? method : ""}\n`,
      this.#render(origin.line, " ".repeat(origin.column)),
      `\n${literal.isMethod ? " }.method" : ""}, (${PREFIX}values) => { [${names}] = ${PREFIX}values; ${this.epilogue} }]; })`,
    ];
    return { program: program.join(""), lineOffset: origin.line - 1 };
  }

  /** The edited text, which follows `indent` on the line `firstLine`. */
  #render(firstLine: number, indent: string): string {
    const { script, node } = this;
    const gaps = gapsIn(script, node, (visit) => this.walk(visit)).filter(
      (gap) => !this.#edits.some(({ start, end }) => start < gap.end && gap.end < end),
    );
    let text = "";
    let line = firstLine;
    let column = 0;
    const append = (piece: string) => {
      const lines = piece.split("\n");
      text += piece;
      line += lines.length - 1;
      column = (lines.length > 1 ? 0 : column) + lines.at(-1)!.length;
    };
    const fill = ({ start, end, mayBreak, mayJoin }: Gap) => {
      const wanted = script.originalPosition(end);
      const space = script.source.slice(start, end);
      const breaks = space.split("\n").length - 1;
      append(
        mayJoin && line + breaks > wanted.line
          ? space && " "
          : space.replace(/(?<=\n)\s+$/, (white) => white.replaceAll(/[^\n]/g, "")),
      );
      if (!mayBreak || line > wanted.line) return;
      append("\n".repeat(wanted.line - line));
      append(" ".repeat(Math.max(0, wanted.column - column)));
    };

    append(indent);
    let cursor = node.start;
    for (const each of [...gaps, ...this.#edits].sort((a, b) => a.start - b.start)) {
      append(script.source.slice(cursor, each.start));
      if ("text" in each) append(each.text);
      else fill(each);
      cursor = each.end;
    }
    return text + script.source.slice(cursor, node.end);
  }

  #isKept(node: AnyNode): boolean {
    return !this.#dropped.some((edit) => contains(edit, node));
  }
}
