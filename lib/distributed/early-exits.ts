// A rank may exit with code 0 without calling initProcessGroup(). The launcher sees no failure in that, so the ranks
// that wait for it ask their agent which ranks have exited.

import { askAgent, hasAgent } from "../rank/agent-link.js";
import { nameRanks } from "../protocol/rank.js";
import { placeInJob } from "../rank/launchers.js";
import type { Placement } from "./environment.js";
import { codedError } from "./waiting.js";

const intervalMs = 250;

/** Gives a function to call each time that the store shows a rank missing. It knows only of this host's ranks. */
export function watchForEarlyExits({ rank, worldSize }: Placement): (() => void) | undefined {
  const job = hasAgent() ? placeInJob() : undefined;
  if (job?.rank !== rank || job.worldSize !== worldSize) return undefined;
  let finished: number[] = [];
  let askedAt = performance.now();
  return () => {
    // This uses the previous answer. A rank in a fresh one may have joined and exited since the store was read.
    if (finished.length > 0) {
      throw codedError(
        "ERR_PEER_LOST",
        `Cannot make the process group: ${nameRanks(finished)} exited without calling initProcessGroup().`,
      );
    }
    if (performance.now() - askedAt < intervalMs) return;
    finished = askAgent({ type: "get-finished" }).ranks ?? [];
    askedAt = performance.now();
  };
}
