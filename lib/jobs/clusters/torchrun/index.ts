/** Nodes that each run `torch-distributor run` themselves, as they would run torchrun. Node 0 supervises, and the others follow. */
import { hostname } from "node:os";
import type { Cluster } from "../cluster.js";
import { localCluster } from "../local.js";
import { type JoinNodeZero, joinNodeZero } from "./join.js";
import { NodeListener } from "./listener.js";
import { NodeMembership } from "./membership.js";
import type { RendezvousOptions } from "./messages.js";
import { nodeName, Roster } from "./roster.js";

function nodeZeroCluster(local: Cluster, listener: NodeListener, options: RendezvousOptions): Cluster {
  return {
    async allocate(signal, notify) {
      const allocation = await local.allocate(signal, notify);
      const own = { ...allocation.hosts[0]!, name: nodeName(hostname(), 0) };
      const roster = new Roster(listener, options);
      return {
        hosts: [own],
        membership: new NodeMembership({ own, listener, roster, options, notify }),
        async release(outcome) {
          roster.tell({ type: "outcome", ...outcome });
          await Promise.all([roster.close(), allocation.release()]);
        },
      };
    },
  };
}

/** Finds out whether this node is node 0. Any other gets a cluster of itself alone, and the way to join. */
export async function planNode(
  options: RendezvousOptions,
): Promise<{ cluster: Cluster; join?: JoinNodeZero }> {
  const local = localCluster({ numProcesses: options.numProcesses, inheritStdin: true });
  const listener = await NodeListener.openIfNodeZero(options);
  if (listener) return { cluster: nodeZeroCluster(local, listener, options) };
  return {
    cluster: local,
    join: (signal, notify, isReturn) => joinNodeZero(options, signal, notify, isReturn),
  };
}
