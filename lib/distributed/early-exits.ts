// A rank that finishes without joining is no failure to its launcher, so the ranks that wait for it must notice.

import { askAgent, hasAgent } from "../rank/agent-link.js";
import { placeInJob } from "../rank/launchers.js";
import type { Placement } from "./environment.js";
import { nameRanks } from "./rendezvous.js";
import { codedError } from "./waiting.js";

const intervalMs = 250;

/** Gives a check to make after each look that finds a rank missing. It knows only of this host's ranks. */
export function watchForEarlyExits({ rank, worldSize }: Placement): (() => void) | undefined {
  const job = hasAgent() ? placeInJob() : undefined;
  if (job?.rank !== rank || job.worldSize !== worldSize) return undefined;
  let finished: number[] = [];
  let askedAt = performance.now();
  return () => {
    // Only an exit from before the look counts: a rank may have joined and finished since.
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
