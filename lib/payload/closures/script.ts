import { SourceMap, type SourceMapPayload } from "node:module";
import { isAbsolute, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { AnyNode, Program } from "acorn";
import type { Inspector, ScriptInfo } from "./inspector.js";
import { analyzeScopes, parse, type Scope, type Token, walk } from "./syntax.js";

export interface Position {
  line: number;
  column: number;
}

/** Where a function's text stands in its script. A method's text begins before its node, with its name. */
export interface Literal {
  scope: Scope;
  isMethod: boolean;
}

export function fileOf({ url }: ScriptInfo): string | undefined {
  if (url.startsWith("file:")) return fileURLToPath(url);
  return isAbsolute(url) ? url : undefined;
}

/** The text that defined a function, as V8 ran it, with its syntax tree and scopes. */
export class Script {
  readonly source: string;
  readonly program: Program;
  readonly scopes: Scope[];
  /** Only a compiled script has them listed. */
  readonly tokens: Token[] = [];
  readonly #info: ScriptInfo;
  readonly #parents = new Map<AnyNode, AnyNode | undefined>();
  readonly #lineStarts: number[];
  readonly #sourceMap: SourceMap | undefined;

  constructor(info: ScriptInfo, inspector: Inspector) {
    this.#info = info;
    this.source = inspector.sourceOf(info);
    this.#sourceMap = inlineSourceMap(info.sourceMapURL);
    this.program = parse(this.source, info.isModule ? "module" : "script", this.#sourceMap && this.tokens);
    this.scopes = analyzeScopes(this.program);
    walk(this.program, (node, parent) => void this.#parents.set(node, parent));
    const breaks = this.source.matchAll(/\r\n|[\n\r\u2028\u2029]/g);
    this.#lineStarts = [0, ...Array.from(breaks, (match) => match.index + match[0].length)];
  }

  /** Code from `node -e` or the REPL has no file, and resolves its imports from the working folder. */
  get file(): string {
    return fileOf(this.#info) ?? resolve("[eval]");
  }

  /** Whether a compiler made this text from the user's, and left a map back to that. */
  get isCompiled(): boolean {
    return this.#sourceMap !== undefined;
  }

  parentOf(node: AnyNode): AnyNode | undefined {
    return this.#parents.get(node);
  }

  textOf({ start, end }: AnyNode): string {
    return this.source.slice(start, end);
  }

  /** Finds a function by its text and by V8's location for it, which is somewhere within that text. */
  locate(
    text: string,
    { lineNumber, columnNumber = 0 }: { lineNumber: number; columnNumber?: number },
  ): Literal | undefined {
    const line = lineNumber - this.#info.startLine;
    const offset = (this.#lineStarts[line] ?? 0) + columnNumber - (line === 0 ? this.#info.startColumn : 0);
    const start = this.source.lastIndexOf(text, offset);
    const scope = this.scopes.find(
      ({ type, block }) =>
        /^(?:function|function-expression-name|class)$/.test(type) &&
        block.start >= start &&
        block.end === start + text.length,
    );
    return start < 0 || !scope ? undefined : { scope, isMethod: scope.block.start > start };
  }

  /** Where the user wrote what is at this offset, counting from zero. */
  originalPosition(offset: number): Position {
    const index = this.#lineStarts.findLastIndex((start) => start <= offset);
    const column = offset - this.#lineStarts[index]!;
    const entry = this.#sourceMap?.findEntry(index, column);
    if (entry && "originalLine" in entry) return { line: entry.originalLine, column: entry.originalColumn };
    return { line: index + this.#info.startLine, column };
  }
}

function inlineSourceMap(url = ""): SourceMap | undefined {
  const encoded = /^data:application\/json[^,]*;base64,/.exec(url);
  if (!encoded) return undefined;
  try {
    return new SourceMap(
      JSON.parse(Buffer.from(url.slice(encoded[0].length), "base64").toString()) as SourceMapPayload,
    );
  } catch {
    return undefined; // Only line numbers depend on it.
  }
}
