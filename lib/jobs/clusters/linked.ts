import { setImmediate as nextTurn } from "node:timers/promises";
import type { AgentChannel } from "../../protocol/messages.js";
import { findNetwork } from "../hosts/driver/network.js";
import type { RemoteHost } from "../hosts/driver/remote-host.js";
import type { Allocation, ClusterRequest, Host } from "./cluster.js";

export interface LinkedHost extends Pick<Host, "name" | "numProcesses" | "sharesFiles" | "slot"> {
  remote: RemoteHost;
  /** Where the driver saw its connection come from. */
  seenAt?: string;
}

/** How long a host whose ranks have ended may take to clean up. */
const RELEASE_TIMEOUT_MS = 20_000;

/** The number of ranks on each node: all are full but the last. */
export function ranksPerNode({
  numProcesses,
  processesPerNode = 1,
}: Pick<ClusterRequest, "numProcesses" | "processesPerNode">): number[] {
  const length = Math.ceil(numProcesses / processesPerNode);
  return Array.from({ length }, (_, node) =>
    Math.min(processesPerNode, numProcesses - node * processesPerNode),
  );
}

/**
 * An engine that loses one host stops the others, and they say so before our wait for the first has run out. So that
 * the error names the right one, a host whose connection was down already is given up before them.
 */
function lostInOrder(own: RemoteHost, all: RemoteHost[]): AgentChannel {
  const droppedAt = ({ link }: RemoteHost) => link.session.droppedAt ?? Infinity;
  return {
    send: (command) => own.agent.send(command),
    close: () => own.agent.close(),
    receive: () =>
      own.agent.receive().catch(async (error: unknown) => {
        const earlier = all.filter((other) => droppedAt(other) < droppedAt(own));
        for (const { link } of earlier) link.abandon(new Error("its connection dropped"));
        if (earlier.length > 0) await nextTurn();
        throw error;
      }),
  };
}

/**
 * The allocation of hosts that have linked up, whichever side dialed. They come in the order of their node ranks.
 * Its `release` ends the job on each; what the engine holds is the caller's to give back after that.
 */
export async function linkedAllocation(linked: LinkedHost[]): Promise<Allocation & { unref(): void }> {
  const remotes = linked.map(({ remote }) => remote);
  const endpoints = await findNetwork(remotes, linked[0]!.seenAt);
  return {
    hosts: linked.map((host, index) => ({
      ...host,
      ...endpoints[index]!,
      agent: lostInOrder(host.remote, remotes),
    })),
    replaceable: true,
    unref: () => remotes.forEach(({ link }) => link.session.unref()),
    async release() {
      await Promise.all(remotes.map((remote) => remote.release(RELEASE_TIMEOUT_MS)));
    },
  };
}
