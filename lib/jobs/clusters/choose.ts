import { LOOPBACK } from "../../support/system/addresses.js";
import { rolesOf } from "../frameworks/roles.js";
import type { Cluster, ClusterRequest } from "./cluster.js";
import { type ClusterOptions, openCluster } from "./kinds.js";
import { localCluster } from "./local.js";

export interface ClusterChoice extends Omit<ClusterRequest, "numProcesses"> {
  numProcesses?: number;
  localMode?: boolean;
  cluster?: ClusterOptions;
  /** For ranks on this host. */
  inheritStdin?: boolean;
}

/** The cluster that a distributor's options ask for. */
export function chooseCluster({
  cluster,
  localMode = !cluster,
  numProcesses = 1,
  inheritStdin,
  ...rest
}: ClusterChoice): Cluster {
  const request = { ...rest, numProcesses };
  // Too few processes for the framework's roles are refused before a cluster is asked for any.
  rolesOf(request.framework, numProcesses);
  if (localMode && !request.framework.needsMpi)
    return localCluster({ numProcesses, inheritStdin, nodePath: rest.nodePath });
  if (localMode) {
    const thisHost = { kind: "mpi", driverAddress: LOOPBACK, sharedFiles: true } as const;
    return openCluster(thisHost, { ...request, processesPerNode: numProcesses });
  }
  if (cluster ?? process.env.SLURM_JOB_ID) return openCluster(cluster ?? { kind: "slurm" }, request);
  throw new Error(
    "localMode is false, but no cluster is given and this is no Slurm allocation. " +
      'Give one, such as cluster: { kind: "slurm" }.',
  );
}
