/** Every object of options is read against a table, which has a rule for each option that it may hold. */
import { distance } from "fastest-levenshtein";
import { invalidArgument } from "./arguments.js";
import type { Check } from "./checks.js";
import { isObject } from "./records.js";
import { warnOnce } from "./warnings.js";

/** An option that is `undefined` counts as left out. It is then not checked, unless it is required. */
export type Rule = Check | { readonly check: Check; readonly required?: true; readonly fallback?: unknown };

/** What `readOptions` returns: its file URLs have become paths. */
export type Checked<Options> = {
  [Name in keyof Options]: Options[Name] extends readonly (infer Item)[] | undefined
    ? URL extends Item
      ? readonly Exclude<Item, URL>[]
      : Options[Name]
    : Exclude<Options[Name], URL>;
};

export function required(check: Check): Rule {
  return { check, required: true };
}

/** A name without what differs between ways of spelling it. */
export const bare = (text: string) => text.toLowerCase().replaceAll(/[-_]/g, "");

/** The known name that is closest to a misspelt one, ignoring case, dashes and underscores. */
export function nearest(name: string, known: readonly string[]): string | undefined {
  const gap = (candidate: string) => distance(bare(name), bare(candidate));
  return known.toSorted((a, b) => gap(a) - gap(b))[0];
}

function adviceFor(name: string, known: readonly string[]): string {
  const meant = nearest(name, known);
  if (meant === undefined) return "It takes no options.";
  // Such a name is no typing error, so the nearest is a poor guess: "learningRate" is nearest to "amsgrad".
  const isFar = known.length > 1 && distance(bare(name), bare(meant)) > bare(name).length / 2;
  return `Did you mean "${meant}"?${isFar ? ` It takes ${known.join(", ")}.` : ""}`;
}

export function unknownOption(
  owner: string,
  name: string,
  known: readonly string[],
  advice = adviceFor(name, known),
): Error {
  return new TypeError(`Unknown option "${name}" for ${owner}. ${advice}`);
}

function checkIsOptions(owner: string, options: unknown): asserts options is Record<string, unknown> {
  if (options instanceof Promise)
    warnOnce(`${owner} was given a promise, so it has no options. Await it first.`);
  if (isObject(options)) return;
  if (typeof options !== "object" || options === null || Array.isArray(options))
    throw invalidArgument(`the options of ${owner}`, "an object", options);
  warnOnce(
    `${owner} reads the properties of its options, and not the entries of a Map or a Set. Pass an object.`,
  );
}

/**
 * A checked copy of `options`, with the table's defaults. `owner` is what the user called, and `label` gives what
 * an error calls an option. `explain` may have a better error for one that the table lacks.
 */
export function readOptions<Options>(
  owner: string,
  options: Options,
  rules: Readonly<Record<keyof Options & string, Rule>>,
  label?: (name: string) => string,
  explain?: (owner: string, name: string) => Error | undefined,
): Checked<Options> {
  const given: unknown = options;
  checkIsOptions(owner, given);
  for (const name in given)
    if (!Object.hasOwn(rules, name))
      throw explain?.(owner, name) ?? unknownOption(owner, name, Object.keys(rules));

  const values: Record<string, unknown> = {};
  for (const name in rules) {
    const rule: Rule = rules[name as keyof typeof rules];
    const isBare = typeof rule === "function";
    const value = given[name];
    if (value !== undefined || (!isBare && rule.required)) {
      values[name] = (isBare ? rule : rule.check)(label?.(name) ?? name, value) ?? value;
    } else if (!isBare && rule.fallback !== undefined) {
      values[name] = rule.fallback;
    }
  }
  return values as Checked<Options>;
}
