import { createHash } from "node:crypto";
import { manualSeed } from "../../torch/index.js";

/**
 * Seeds torch for one piece of work, such as one client in one round. No random state then carries over, so a result
 * depends neither on which rank did the work nor on where the run was resumed.
 */
export function seedFor(seed: number, ...work: (string | number)[]): void {
  manualSeed(
    createHash("sha256")
      .update([seed, ...work].join("/"))
      .digest()
      .readBigUInt64LE(),
  );
}
