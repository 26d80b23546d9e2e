// A file says what it needs of the inputs' sizes in two dialects of Python, which are parsed here and never run:
//   a size    Mul(Integer(2), Symbol('s77', positive=True, integer=True))
//   a guard   (L['x'].size()[1] % 8) == 0

import { describe } from "../../support/validation/arguments.js";
import { FormatError } from "../files/input.js";
import { calculations } from "./arithmetic.js";

export type Key = string | number;

/** What an expression reads: a symbol, or an input such as `L['x'].size()[1]`, whose path is x, size, 1. */
export type Variable = { symbol: string } | { path: Key[] };

export interface Expression {
  variables: Variable[];
  evaluate: Evaluate;
}

type Evaluate = (read: (variable: Variable) => number) => number;

const TOKEN = /\d+(?:\.\d*)?(?:e[+-]?\d+)?|[A-Za-z_][\w.]*|\.\w+|'[^']*'|\*\*|\/\/|[=!<>]=|\S/g;
const MAX_TOKENS = 2000;

/** From the loosest to the tightest. */
const LEVELS = ["or", "and", "not", "== != < <= > >=", "|", "&", "+ -", "* / // %", "negate", "**"];
const levelOf = (token = "") => LEVELS.findIndex((level) => level.split(" ").includes(token));

const CONSTANTS = new Map(Object.entries({ True: 1, False: 0, "math.inf": Infinity, inf: Infinity }));

class Parser {
  readonly variables: Variable[] = [];
  readonly #tokens: string[];
  #next = 0;

  constructor(readonly text: string) {
    this.#tokens = text.match(TOKEN) ?? [];
    if (this.#tokens.length > MAX_TOKENS) throw this.#unknown(`more than ${MAX_TOKENS} terms`);
  }

  whole(): Evaluate {
    const evaluate = this.#expression(0);
    if (this.#next < this.#tokens.length) throw this.#unknown(describe(this.#take()));
    return evaluate;
  }

  #expression(least: number): Evaluate {
    let left = this.#operand();
    for (let level; (level = levelOf(this.#tokens[this.#next])) >= least;) {
      const operator = this.#take();
      left = this.#apply(operator, [left, this.#expression(operator === "**" ? level : level + 1)]);
    }
    return left;
  }

  #operand(): Evaluate {
    const token = this.#take();
    const constant = /^\d/.test(token) ? Number(token) : CONSTANTS.get(token);
    if (constant !== undefined) return () => constant;
    if (token === "-") return this.#apply("_operator.neg", [this.#expression(levelOf("negate"))]);
    if (token === "not") return this.#apply("not", [this.#expression(levelOf("not"))]);
    if (token === "L") return this.#variable({ path: this.#path() });
    if (token === "(") {
      const inner = this.#expression(0);
      this.#expect(")");
      return inner;
    }
    if (!this.#skip("(")) throw this.#unknown(describe(token));
    if (token === "Symbol") {
      const symbol = this.#take().slice(1, -1);
      while (this.#take() !== ")"); // its assumptions, such as positive=True
      return this.#variable({ symbol });
    }
    const operands = [this.#expression(0)];
    while (this.#skip(",")) operands.push(this.#expression(0));
    this.#expect(")");
    return this.#apply(token, operands);
  }

  #path(): Key[] {
    const path: Key[] = [];
    for (;;) {
      if (this.#skip("[")) {
        const key = this.#take();
        path.push(key.startsWith("'") ? key.slice(1, -1) : Number(key));
        this.#expect("]");
      } else if (/^\.\w/.test(this.#tokens[this.#next] ?? "")) {
        path.push(this.#take().slice(1));
        if (this.#skip("(")) this.#expect(")");
      } else return path;
    }
  }

  #variable(variable: Variable): Evaluate {
    this.variables.push(variable);
    return (read) => read(variable);
  }

  #apply(name: string, operands: Evaluate[]): Evaluate {
    const calculate = calculations.get(name);
    if (!calculate) throw this.#unknown(describe(name));
    return (read) => Number(calculate(...operands.map((operand) => operand(read))));
  }

  #take(): string {
    if (this.#next === this.#tokens.length) throw this.#unknown("an early end");
    return this.#tokens[this.#next++]!;
  }

  #skip(token: string): boolean {
    return this.#tokens[this.#next] === token && ++this.#next > 0;
  }

  #expect(token: string): void {
    if (!this.#skip(token)) throw this.#unknown(describe(this.#take()));
  }

  #unknown(what: string): FormatError {
    return new FormatError(
      `its condition on sizes ${describe(this.text)} has ${what}, which is not supported. Export it with that size fixed`,
    );
  }
}

export function parseExpression(text: string): Expression {
  const parser = new Parser(text);
  return { evaluate: parser.whole(), variables: parser.variables };
}
