import { LOOPBACK } from "../../support/system/addresses.js";
import { rolesOf } from "../frameworks/roles.js";
import type { Cluster, ClusterRequest, StatedSize } from "./cluster.js";
import { type ClusterOptions, openCluster } from "./kinds.js";
import { localCluster } from "./local.js";
import { isInAllocation } from "./slurm/allocation.js";

export interface ClusterChoice extends Omit<ClusterRequest, "numProcesses" | "stated"> {
  numProcesses?: number;
  /** Left out, `numProcesses` and `processesPerNode` are as the user gave them. */
  stated?: StatedSize;
  localMode?: boolean;
  cluster?: ClusterOptions;
  /** For ranks on this host. */
  inheritStdin?: boolean;
}

/** The cluster that a distributor's options ask for. */
export function chooseCluster({
  cluster,
  localMode = !cluster,
  numProcesses: given,
  inheritStdin,
  ...rest
}: ClusterChoice): Cluster {
  const numProcesses = given ?? 1;
  const { stated = { numProcesses: given, processesPerNode: rest.processesPerNode } } = rest;
  const request = { ...rest, numProcesses, stated };
  // Too few processes for the framework's roles are refused before a cluster is asked for any.
  const takesClusterSize = !localMode && (isInAllocation() || (cluster?.kind === "mpi" && cluster.hostfile));
  if (!takesClusterSize || stated.numProcesses) rolesOf(request.framework, numProcesses);
  if (localMode && !request.framework.needsMpi)
    return localCluster({ numProcesses, inheritStdin, nodePath: rest.nodePath });
  if (localMode) {
    const thisHost = { kind: "mpi", driverAddress: LOOPBACK, sharedFiles: true } as const;
    const size = { numProcesses, processesPerNode: numProcesses };
    return openCluster(thisHost, { ...request, ...size, stated: size });
  }
  if (cluster ?? isInAllocation()) return openCluster(cluster ?? { kind: "slurm" }, request);
  throw new Error(
    "localMode is false, but no cluster is given and this is no Slurm allocation. " +
      'Give one, such as cluster: { kind: "slurm" }.',
  );
}
