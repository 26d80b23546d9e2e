// Finds the layers that a module holds where it does not look for them, so that they would never be trained or saved.

import { isRecord } from "../../support/validation/records.js";
import type { Named } from "./names.js";

const MAX_DEPTH = 8;
const MAX_MEMBERS = 10_000;
/** A collection with more members than this is data, such as a vocabulary, and is searched only once. */
const SMALL = 200;

const searched = new WeakSet<object>();

function* membersOf(value: object): Iterable<[unknown, unknown]> {
  if (Array.isArray(value) || value instanceof Map) yield* value.entries();
  else if (value instanceof Set) for (const member of value) yield [undefined, member];
  // A getter is the user's code, and is not run.
  else for (const key in value) yield [key, Object.getOwnPropertyDescriptor(value, key)?.value];
}

function isCollection(value: unknown): value is object {
  return Array.isArray(value) || value instanceof Map || value instanceof Set || isRecord(value);
}

/** The first value that `isWanted` in the arrays, plain objects, Maps and Sets of a field, and the path to it. */
export function findInCollections(
  field: string,
  root: unknown,
  isWanted: (value: unknown) => boolean,
): Named<unknown> | undefined {
  if (!isCollection(root) || searched.has(root)) return undefined;
  let members = 0;
  const search = (collection: object, depth: number): Named<unknown> | undefined => {
    for (const [key, member] of membersOf(collection)) {
      if (++members > MAX_MEMBERS) break;
      const found: Named<unknown> | undefined = isWanted(member)
        ? ["", member]
        : depth < MAX_DEPTH && isCollection(member)
          ? search(member, depth + 1)
          : undefined;
      if (found)
        return [`[${typeof key === "string" || typeof key === "number" ? key : "…"}]${found[0]}`, found[1]];
    }
    return undefined;
  };
  const found = search(root, 1);
  if (members > SMALL) searched.add(root);
  return found && [field + found[0], found[1]];
}
