import { hostname } from "node:os";
import { interfaceWith, isLoopback } from "../../../support/system/addresses.js";
import type { Cluster, Host } from "../cluster.js";
import { localCluster, type LocalOptions } from "../local.js";
import { resolveHost } from "./addresses.js";
import type { Meeting, RendezvousOptions } from "./meeting.js";
import { Mirror } from "./mirror.js";
import { meet } from "./rendezvous.js";

/** This node's address on the network that joins the nodes, unless they are all on one host. */
async function outwardAddress(
  { links }: Meeting,
  { localAddress }: RendezvousOptions,
): Promise<string | undefined> {
  const chosen = localAddress ? await resolveHost(localAddress) : [];
  const used = Array.from(links.values(), (link) => link.localAddress);
  return [...chosen, ...used].find((address) => !isLoopback(address));
}

/** MASTER_ADDR is the name that the user gave, unless on node 0 it would make the store listen on loopback alone. */
async function masterAddress(
  meeting: Meeting,
  { host }: RendezvousOptions,
  outward?: string,
): Promise<string> {
  const misleading = meeting.nodeRank === 0 && outward && (await resolveHost(host)).some(isLoopback);
  return misleading ? outward : host;
}

/** Nodes that each run `torch-distributor run` themselves, as they would run torchrun. */
export function torchrunCluster(local: LocalOptions, options: RendezvousOptions): Cluster {
  return {
    async allocate(signal, notify) {
      const self = {
        name: hostname(),
        address: options.localAddress ?? "",
        numProcesses: local.numProcesses,
      };
      const meeting = await meet(options, self, signal);
      const mirror = new Mirror(meeting);
      const leave = () => mirror.leave(`its launcher stopped (${(signal.reason as Error).message})`);
      if (signal.aborted) leave();
      signal.addEventListener("abort", leave);

      const outward = await outwardAddress(meeting, options);
      const master = await masterAddress(meeting, options, outward);
      const own = await localCluster(local).allocate(signal, notify);
      const hosts = meeting.nodes.map(({ name, address, numProcesses }, node): Host => {
        const isOwn = node === meeting.nodeRank;
        return {
          name: `${name} (node ${node})`,
          address: node === 0 ? master : address,
          networkInterface: isOwn && outward ? interfaceWith(outward) : undefined,
          numProcesses,
          agent: isOwn ? mirror.share(own.hosts[0]!.agent) : mirror.watch(node),
        };
      });
      return {
        hosts,
        async release() {
          mirror.leave("its launcher ended");
          await own.release();
        },
      };
    },
  };
}
