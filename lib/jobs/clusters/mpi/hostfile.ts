import { readFileSync } from "node:fs";
import { decodeText, withPlainLineBreaks } from "../../../support/system/text.js";
import { HOST_NAME } from "./options.js";

/** Each host's slots, in the file's order. */
export type Slots = Map<string, number>;

/** MPICH's `host:2`, or Open MPI's `host slots=2 max_slots=4`. */
const LINE =
  /^([^\s:]+)(?:\s*:\s*(\d+)|\s+(?:slots|cpu|count)\s*=\s*(\d+))?(?:\s+max[-_]slots\s*=\s*(\d+))?$/i;

/**
 * A line without a count is one slot, and a host's lines add up, as in a scheduler's node file. Returns the first line
 * that says more than hosts and slots, if there is one.
 */
export function parseHostfile(text: string): Slots | { otherLine: string } {
  const slots: Slots = new Map();
  for (const raw of withPlainLineBreaks(text).split("\n")) {
    const line = raw.replace(/#.*/, "").trim();
    if (line === "") continue;
    const [, host = "", ...counts] = LINE.exec(line) ?? [];
    if (!HOST_NAME.test(host)) return { otherLine: line };
    const count = Number(counts.find(Boolean) ?? 1);
    if (count > 0) slots.set(host, (slots.get(host) ?? 0) + count);
  }
  return slots;
}

export function readHostfile(path: string): ReturnType<typeof parseHostfile> {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (cause) {
    throw new Error(`The hostfile ${path} cannot be read (${(cause as NodeJS.ErrnoException).code}).`, {
      cause,
    });
  }
  // Bytes of another encoding do no harm in a comment.
  const slots = parseHostfile(decodeText(bytes, path, { fatal: false }));
  if (slots instanceof Map && slots.size === 0)
    throw new Error(`The hostfile ${path} names no host. Give it lines such as "node0 slots=4".`);
  return slots;
}
