import { onAbort } from "../../../support/system/abort.js";
import { RemoteHost } from "../../hosts/driver/remote-host.js";
import type { Cluster, ClusterRequest } from "../cluster.js";
import { linkedAllocation } from "../linked.js";
import { dialServer, locate } from "./dial.js";
import { checkOneToken, type RemoteOptions } from "./options.js";

function checkFits({ numProcesses, processesPerNode = numProcesses, framework }: ClusterRequest): void {
  if (framework.needsMpi)
    throw new Error(`${framework.name} needs MPI to start its ranks. Use an mpi or slurm cluster.`);
  if (processesPerNode < numProcesses)
    throw new Error(
      `A remote cluster is one node, but ${numProcesses} ranks at ${processesPerNode} for each node need more.`,
    );
}

/** The cluster of one host, which runs `torch-distributor serve`. Here it is the driver that dials. */
export default function remoteCluster(options: RemoteOptions, request: ClusterRequest): Cluster {
  const { numProcesses } = request;
  const { name } = locate(options.address);
  checkFits(request);
  checkOneToken(options);
  return {
    async allocate(signal) {
      const link = await dialServer({ serverTimeoutMs: request.hostTimeoutMs, ...options }, signal);
      using _ = onAbort(signal, () => void link.close());
      try {
        return await linkedAllocation([{ name, numProcesses, remote: await RemoteHost.connect(link) }]);
      } catch (error) {
        await link.close();
        signal.throwIfAborted();
        throw new Error(
          `The server ${name} did not take the job: ${(error as Error).message.replace(/\.?$/, ".")}`,
        );
      }
    },
    describe: async () =>
      `Nothing is submitted: the server ${name} would start the ranks, ${numProcesses} in all.`,
  };
}
