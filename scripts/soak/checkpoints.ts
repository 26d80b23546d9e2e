import { readFileSync } from "node:fs";
import { join } from "node:path";
import { listCheckpoints } from "#lib/jobs/checkpoints/layout.js";
import { type Scenario, STEPS_PER_CHECKPOINT, totalAfter } from "./scenario.js";

/** The one float64 in a safetensors file, which is its last 8 bytes. */
const readTotal = (file: string) => readFileSync(file).subarray(-8).readDoubleLE();

/** Says what is wrong with the stored checkpoints: each must be whole, and a job that succeeded has lost none. */
export function checkCheckpoints(scenario: Scenario, succeeded: boolean): string | undefined {
  const checkpoints = listCheckpoints(join(scenario.folder, "storage"));
  for (const [index, checkpoint] of checkpoints.entries()) {
    const step = (index + 1) * STEPS_PER_CHECKPOINT;
    try {
      const found = [
        Number(readFileSync(join(checkpoint, "step"), "utf8")),
        readTotal(join(checkpoint, "total")),
      ];
      if (found[0] !== step || found[1] !== totalAfter(step, scenario))
        return `${checkpoint} is to be step ${step}, but has the step and total ${found.join(" and ")}`;
      for (let rank = 0; rank < (scenario.sharded ? scenario.numProcesses : 1); rank++)
        if (readFileSync(join(checkpoint, `shard-${rank}`), "utf8") !== String(step))
          return `${checkpoint} has another step from rank ${rank}`;
    } catch (error) {
      return `${checkpoint} is torn: ${(error as Error).message}`;
    }
  }
  const isComplete = checkpoints.length === scenario.steps / STEPS_PER_CHECKPOINT;
  return succeeded && !isComplete ? `it succeeded with ${checkpoints.length} checkpoints` : undefined;
}
