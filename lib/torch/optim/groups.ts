// A group of parameters holds the optimizer's options, and whatever else its owner wants to keep there.

import { distance } from "fastest-levenshtein";
import { bare, unknownOption } from "../../support/validation/options.js";
import { unsupportedOption } from "../unsupported.js";

const OTHER_LIBRARIES_NAMES = new Map([
  ["learningrate", "lr"],
  ["epsilon", "eps"],
]);

/** A misspelt option would be kept as an extra key, and silently do nothing. */
export function checkExtraKey(owner: string, key: string, options: string[]): void {
  if (key === "size")
    throw new TypeError(`A group cannot have the key "size", which stateDict() uses. Rename it.`);
  const spelt = OTHER_LIBRARIES_NAMES.get(bare(key)) ?? bare(key);
  const isNear = (option: string) => distance(spelt, bare(option)) <= option.length / 4;
  const meant = key === "initialLr" ? undefined : [...options, "initialLr"].find(isNear);
  if (meant) {
    const advice = `Did you mean "${meant}"? If the key is your own, give it a name less like that.`;
    throw unknownOption(owner, key, options, advice);
  }
  const unsupported = unsupportedOption(owner, key);
  if (unsupported) throw unsupported;
}
