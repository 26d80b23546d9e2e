import { writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { writeError } from "../support/records/atomic.js";

/**
 * Prints what a user may well redirect to a file, such as CSV. `console.log` would leave that file cut short on a
 * full disk, and the command would still succeed.
 */
export function printResult(text: string): void {
  // A pipe or a terminal, whose reader may leave early, as `| head` does.
  if (process.stdout instanceof Socket) return console.log("%s", text);
  try {
    writeFileSync(1, `${text}\n`);
  } catch (cause) {
    throw writeError("the output", cause);
  }
}
