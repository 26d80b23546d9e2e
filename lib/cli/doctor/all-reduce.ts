import { TorchDistributor, withOptions } from "../../jobs/launcher/distributor.js";
import { TrainingError } from "../../jobs/launcher/training-error.js";
import { type Finding, ok, problem } from "./finding.js";
import { sumRanks } from "./rank.js";

const FIXES = {
  shm: 'Ranks must be able to see one another in /proc. Where they cannot, ask for the backend "gloo".',
  gloo: "Gloo needs a network interface that is up. Name one in GLOO_SOCKET_IFNAME, such as lo.",
};
const LAUNCH_FIX = "Check that TMPDIR names a folder that you may write in, and that NODE_OPTIONS is sound.";
const NETWORK_FIX =
  "The hosts must be able to connect to one another on any port. Where they have several networks, name the right " +
  "interface in GLOO_SOCKET_IFNAME.";
const TIMEOUT_MS = 120_000;

async function check(
  distributor: TorchDistributor,
  backend: keyof typeof FIXES,
  fix: string,
): Promise<Finding> {
  const subject = `All-reduce (${backend})`;
  try {
    const sums = await distributor.runAll(sumRanks, backend);
    const { length } = sums;
    const expected = (length * (length + 1)) / 2;
    const terms = length > 3 ? `1 + … + ${length}` : sums.map((_, rank) => rank + 1).join(" + ");
    if (sums.every((sum) => sum === expected))
      return ok(
        subject,
        length > 1 ? `${length} ranks agree that ${terms} is ${expected}` : "it ran on one rank",
      );
    return problem(
      subject,
      `${terms} gave ${sums.join(" and ")}`,
      "Run `npx torch-distributor setup --from-source`.",
    );
  } catch (error) {
    const ranksRan =
      error instanceof TrainingError && (error.rank !== undefined || error.reason === "timeout");
    return problem(subject, (error as Error).message, ranksRan ? fix : LAUNCH_FIX);
  }
}

/** Runs a real job of two ranks on this host. */
export function checkAllReduce(backend: keyof typeof FIXES): Promise<Finding> {
  const options = { numProcesses: 2, useGpu: false, stdio: "silent", timeoutMs: TIMEOUT_MS } as const;
  return check(new TorchDistributor(options), backend, FIXES[backend]);
}

/** Runs on the hosts that `distributor` has kept. */
export function checkAllReduceBetweenHosts(distributor: TorchDistributor): Promise<Finding> {
  return check(withOptions(distributor, { timeoutMs: TIMEOUT_MS }), "gloo", NETWORK_FIX);
}
