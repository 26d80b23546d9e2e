import { hostname } from "node:os";
import { interfaceWith, isLoopback } from "../../../support/system/addresses.js";
import { warn } from "../../../support/validation/warnings.js";
import type { Cluster, Host } from "../cluster.js";
import { localCluster, type LocalOptions } from "../local.js";
import { resolveHost } from "./addresses.js";
import type { Membership, RendezvousOptions } from "./types.js";
import { EventRelay } from "./event-relay.js";
import { runRendezvous } from "./rendezvous.js";

/** This node's address on the network that joins the nodes, unless they are all on one host. */
async function outwardAddress(
  { connections }: Membership,
  { localAddress }: RendezvousOptions,
): Promise<string | undefined> {
  const chosen = localAddress ? await resolveHost(localAddress) : [];
  if (localAddress && chosen.length === 0)
    warn(
      `--local-addr ${localAddress} does not resolve here, so Gloo uses the interface that reached the other nodes.`,
    );
  const used = Array.from(connections.values(), (connection) => connection.localAddress);
  return [...chosen, ...used].find((address) => !isLoopback(address));
}

/**
 * MASTER_ADDR is the name that the user gave. But a host's own name often resolves to loopback there, and rank 0's store
 * would then be out of the other nodes' reach, so node 0 uses its outward address instead.
 */
async function masterAddress(
  membership: Membership,
  { host }: RendezvousOptions,
  outward?: string,
): Promise<string> {
  const isLoopbackHere = membership.nodeRank === 0 && outward && (await resolveHost(host)).some(isLoopback);
  return isLoopbackHere ? outward : host;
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
      const membership = await runRendezvous(options, self, signal);
      const relay = new EventRelay(membership);
      const leave = () => relay.leave(`its launcher stopped (${(signal.reason as Error).message})`);
      if (signal.aborted) leave();
      signal.addEventListener("abort", leave);

      const outward = await outwardAddress(membership, options);
      const master = await masterAddress(membership, options, outward);
      const own = await localCluster(local).allocate(signal, notify);
      const hosts = membership.nodes.map(({ name, address, numProcesses }, node): Host => {
        const isOwn = node === membership.nodeRank;
        return {
          name: `${name} (node ${node})`,
          address: node === 0 ? master : address,
          networkInterface: isOwn && outward ? interfaceWith(outward) : undefined,
          numProcesses,
          agent: isOwn ? relay.share(own.hosts[0]!.agent) : relay.watch(node),
        };
      });
      return {
        hosts,
        async release() {
          relay.leave("its launcher ended");
          await own.release();
        },
      };
    },
  };
}
