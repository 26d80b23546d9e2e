import type { AnyNode } from "acorn";
import type { Script } from "./script.js";

/** The white space and comments before a token. */
export interface Gap {
  start: number;
  end: number;
  /** A line may break here without changing the meaning, which is not so after `return` or before `=>`. */
  mayBreak: boolean;
  /** A line break here may be taken out, since no statement relies on it in place of a semicolon. */
  mayJoin: boolean;
}

const BREAKS_AFTER = /^(?:[{[(,;.?:]|\?\.|=>|&&|\|\||\?\?|[-+*/]?=|[-+*/])$/;
const CLOSES = /^[}\])]$/;
const STARTS_LINE = /(?<!Block)Statement$|Declaration$|^Property$|Definition$/;

/**
 * The gaps in a function's text at which its lines can be changed. Compilers join lines (tsx) and split them (Vite).
 * Moving each token back to where the user wrote it gives true stack traces, with no source map in the rank.
 */
export function gapsIn(script: Script, root: AnyNode, walk: (visit: (node: AnyNode) => void) => void): Gap[] {
  if (!script.isCompiled) return [];
  const statements = new Set<number>();
  walk((node) => {
    if (STARTS_LINE.test(node.type)) statements.add(node.start);
  });
  const tokens = script.tokens.filter(({ start, end }) => root.start <= start && end <= root.end);
  return tokens.slice(1).flatMap((token, index) => {
    const before = tokens[index]!;
    // The text of a template may well be a comma or a brace.
    const follows =
      !before.isTemplateText && BREAKS_AFTER.test(script.source.slice(before.start, before.end));
    const closes = !token.isTemplateText && CLOSES.test(script.source.slice(token.start, token.end));
    const gap = {
      start: before.end,
      end: token.start,
      mayBreak: follows || statements.has(token.start),
      mayJoin: follows || closes,
    };
    return gap.mayBreak || gap.mayJoin ? gap : [];
  });
}
