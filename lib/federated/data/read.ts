import { closeSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { checkType, describe } from "../../support/validation/arguments.js";
import { warnOnRankZero } from "../warnings.js";
import type { UsersFile } from "./format.js";
import { openHdf5 } from "./hdf5.js";
import { openJson } from "./json.js";
import { nameOf, type User } from "./user.js";

const HDF5_SIGNATURE = Buffer.from("\x89HDF\r\n\x1a\n", "latin1");

/** By content, since FLUTE keeps JSON in .txt files. */
function isHdf5(file: string): boolean {
  const start = Buffer.alloc(HDF5_SIGNATURE.length);
  const descriptor = openSync(file, "r");
  try {
    readSync(descriptor, start);
  } finally {
    closeSync(descriptor);
  }
  return start.equals(HDF5_SIGNATURE) || /\.(h5|hdf5)$/i.test(file);
}

/** FLUTE's own converters write counts that disagree with the data, so the samples themselves are what counts. */
function checkCounts(file: string, users: User[], counts: unknown[]): void {
  const outcome = "The samples that are there are used.";
  if (counts.length !== users.length)
    return warnOnRankZero(
      `${file} lists ${users.length} users, but ${counts.length} counts in num_samples. ${outcome}`,
    );
  const wrong = [...users.keys()].filter((index) => Number(counts[index]) !== users[index]!.numSamples);
  const [first] = wrong;
  if (first === undefined) return;
  const others = wrong.length > 1 ? ` In all, ${wrong.length} counts disagree.` : "";
  const user = users[first]!;
  warnOnRankZero(
    `${nameOf(user)} has ${user.numSamples} samples, but num_samples says ${describe(counts[first])}.${others} ${outcome}`,
  );
}

function checkedUsers(file: string, { ids, counts, find }: UsersFile): User[] {
  if (!Array.isArray(ids) || !Array.isArray(counts)) {
    throw new TypeError(`${file} is not a users file: it needs the lists "users" and "num_samples".`);
  }
  const users = ids.map((listed: unknown): User => {
    if (typeof listed !== "string" && typeof listed !== "number") {
      throw new TypeError(`${file} has ${describe(listed)} in "users", where a name or a number should be.`);
    }
    const id = String(listed);
    const name = nameOf({ id, file });
    const { x, y } = find(id);
    if (!x) throw new TypeError(`${name} has no list of samples in user_data.`);
    if (y && y.length !== x.length)
      throw new RangeError(`${name} has ${x.length} samples, but ${y.length} labels.`);
    return { id, file, numSamples: x.length, read: () => ({ x: x.read(), y: y?.read() }) };
  });
  checkCounts(file, users, counts);
  return users;
}

function filesAt(path: string): string[] {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new Error(`There is no users file at ${path}.`);
  if (!stats.isDirectory()) return [path];
  const names = readdirSync(path).filter((name) => /^[^.].*\.(json|h5|hdf5)$/i.test(name));
  if (names.length === 0) throw new Error(`There is no .json or .hdf5 file in ${path}.`);
  return names.sort().map((name) => join(path, name));
}

/**
 * Reads and checks the users, or clients, in one of FLUTE's or LEAF's data files.
 *
 * @param path A JSON or HDF5 file, or a folder of them. HDF5 needs `npm install h5wasm`.
 *
 * @example
 * for (const user of await readUsers("data/train.json")) console.log(user.id, user.numSamples);
 */
export async function readUsers(path: string): Promise<User[]> {
  checkType("path", path, "string");
  const users = new Map<string, User>();
  for (const file of filesAt(path)) {
    for (const user of checkedUsers(file, isHdf5(file) ? await openHdf5(file) : openJson(file))) {
      if (users.has(user.id)) throw new RangeError(`${nameOf(user)} is listed twice.`);
      users.set(user.id, user);
    }
  }
  return [...users.values()];
}
