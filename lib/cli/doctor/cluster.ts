import type { ClusterOptions } from "../../jobs/clusters/kinds.js";
import { isInAllocation } from "../../jobs/clusters/slurm/allocation.js";
import { TorchDistributor } from "../../jobs/launcher/distributor.js";
import { note } from "../note.js";
import { checkAllReduceBetweenHosts } from "./all-reduce.js";
import { type Finding, ok, problem } from "./finding.js";
import { examineClusterHost, hasAddon } from "./host.js";

const START_FIX =
  "Each host needs Node and this version of torch-distributor, and must be able to connect to this machine. " +
  "`run --dry-run` with the same flags shows what is submitted.";

/** Every host that the cluster names, or else two. Nothing stands for all those of an allocation or a hostfile. */
function defaultNumHosts(cluster: ClusterOptions): number | undefined {
  if (cluster.kind === "remote") return 1;
  if (cluster.kind === "mpi") return cluster.hosts?.length;
  return cluster.kind === "slurm" && isInAllocation() ? undefined : 2;
}

/** Checks each host in a real job, and then all-reduces between the same hosts. */
export async function* examineCluster(
  cluster: ClusterOptions,
  numHosts = defaultNumHosts(cluster),
): AsyncGenerator<Finding> {
  await using distributor = new TorchDistributor({
    cluster,
    numProcesses: numHosts,
    processesPerNode: 1,
    useGpu: false,
    reuseRanks: true,
    stdio: "silent",
  });
  distributor.on("notice", ({ message }) => note(message));
  let hosts: Finding[][];
  try {
    hosts = await distributor.runAll(examineClusterHost);
  } catch (error) {
    return yield problem("Cluster", (error as Error).message, START_FIX);
  }
  yield ok("Cluster", `${cluster.kind} ran a job on ${hosts.map(([first]) => first!.host).join(", ")}`);
  yield* hosts.flat();
  if (hosts.every(hasAddon)) yield await checkAllReduceBetweenHosts(distributor);
}
