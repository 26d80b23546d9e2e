import { distance } from "fastest-levenshtein";
import { invalidArgument } from "./arguments.js";

/** The known name that is closest to a misspelt one, ignoring case, dashes and underscores. */
export function nearest(name: string, known: readonly string[]): string | undefined {
  const bare = (text: string) => text.toLowerCase().replaceAll(/[-_]/g, "");
  const gap = (candidate: string) => distance(bare(name), bare(candidate));
  return known.toSorted((a, b) => gap(a) - gap(b))[0];
}

/** Refuses anything but an object whose keys are all known. `owner` is what the user called. */
export function checkOptions(owner: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw invalidArgument(`the options of ${owner}`, "an object", options);
  }
  for (const name in options) {
    if (known.includes(name)) continue;
    const suggestion = nearest(name, known);
    const advice = suggestion === undefined ? "It takes no options." : `Did you mean "${suggestion}"?`;
    throw new TypeError(`Unknown option "${name}" for ${owner}. ${advice}`);
  }
}
