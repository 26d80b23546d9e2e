import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { toLine } from "#lib/support/records/json-files.js";
import { createState } from "#lib/tune/storage/state.js";
import { ResultGrid } from "torch-distributor/tune";

/** Writes a sweep without running it, and opens it. A trial is `{ reports, config, error }`, and its id is t0, t1, … */
export async function storeSweep(folder, trials, goal = {}) {
  const states = trials.map(({ reports = [], config = {}, error }, index) => {
    const id = `t${index}`;
    const lines = reports.map((report, step) =>
      toLine({ ...report, training_iteration: step + 1, trial_id: id, config }),
    );
    mkdirSync(join(folder, id), { recursive: true });
    writeFileSync(join(folder, id, "result.json"), lines.join(""));
    const ending = error
      ? { status: "ERROR", error: { name: "Error", message: error } }
      : { status: "TERMINATED" };
    return { id, folder: id, config, failures: 0, ...ending };
  });
  await createState(folder, { settings: { seed: 0, numSamples: 1, notStored: [], ...goal }, trials: states });
  return ResultGrid.load(folder);
}

export const losses = (...values) => ({ reports: values.map((loss) => ({ eval: { loss } })) });
