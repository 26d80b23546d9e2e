import { TorchDistributor } from "../../jobs/launcher/distributor.js";
import { TrainingError } from "../../jobs/launcher/training-error.js";
import { type Finding, ok, problem } from "./finding.js";

const FIXES = {
  shm: 'Ranks must be able to see one another in /proc. Where they cannot, ask for the backend "gloo".',
  gloo: "Gloo needs a network interface that is up. Name one in GLOO_SOCKET_IFNAME, such as lo.",
};
const LAUNCH_FIX = "Check that TMPDIR names a folder that you may write in, and that NODE_OPTIONS is sound.";

/** Runs a real job of two ranks. */
export async function checkAllReduce(backend: keyof typeof FIXES): Promise<Finding> {
  const subject = `All-reduce (${backend})`;
  const options = { numProcesses: 2, useGpu: false, stdio: "silent", timeoutMs: 120_000 } as const;
  try {
    const sums = await new TorchDistributor(options).runAll(
      { module: new URL("rank.js", import.meta.url) },
      backend,
    );
    if (sums.every((sum) => sum === 3)) return ok(subject, "2 ranks agree that 1 + 2 is 3");
    return problem(
      subject,
      `1 + 2 gave ${sums.join(" and ")}`,
      "Run `npx torch-distributor setup --from-source`.",
    );
  } catch (error) {
    const ranksRan =
      error instanceof TrainingError && (error.rank !== undefined || error.reason === "timeout");
    return problem(subject, (error as Error).message, ranksRan ? FIXES[backend] : LAUNCH_FIX);
  }
}
