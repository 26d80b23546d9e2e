import { distance } from "fastest-levenshtein";
import { invalidArgument } from "./arguments.js";

const bare = (text: string) => text.toLowerCase().replaceAll(/[-_]/g, "");

/** The known name that is closest to a misspelt one, ignoring case, dashes and underscores. */
export function nearest(name: string, known: readonly string[]): string | undefined {
  const gap = (candidate: string) => distance(bare(name), bare(candidate));
  return known.toSorted((a, b) => gap(a) - gap(b))[0];
}

function adviceFor(name: string, known: readonly string[]): string {
  const meant = nearest(name, known);
  if (meant === undefined) return "It takes no options.";
  // Such a name is no slip of the finger, so the nearest is a poor guess: "learningRate" is nearest to "amsgrad".
  const isFar = known.length > 1 && distance(bare(name), bare(meant)) > bare(name).length / 2;
  return `Did you mean "${meant}"?${isFar ? ` It takes ${known.join(", ")}.` : ""}`;
}

/** Refuses anything but an object whose keys are all known. `owner` is what the user called. */
export function checkOptions(owner: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw invalidArgument(`the options of ${owner}`, "an object", options);
  }
  for (const name in options) {
    if (known.includes(name)) continue;
    throw new TypeError(`Unknown option "${name}" for ${owner}. ${adviceFor(name, known)}`);
  }
}
