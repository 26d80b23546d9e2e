import { once } from "node:events";
import type { Server, Socket } from "node:net";
import {
  type Link,
  type NodeDescription,
  type NodeMessage,
  openLink,
  PROTOCOL_VERSION,
  type Terms,
} from "./link.js";
import type { Meeting, Rendezvous } from "./meeting.js";

type Join = Extract<NodeMessage, { type: "join" }>;

interface Member {
  node: NodeDescription;
  link: Link;
  socket: Socket;
}

function objection(
  { version, terms, nodeRank, node }: Join,
  ours: Terms,
  free: number[],
): string | undefined {
  if (version !== PROTOCOL_VERSION) return "it runs another version of torch-distributor";
  const flag = Object.keys(ours).find((name) => terms[name] !== ours[name]);
  if (flag) return `--${flag} is ${terms[flag]} here, but ${ours[flag]} on node 0`;
  if (nodeRank !== undefined && !free.includes(nodeRank)) return `another node has --node-rank ${nodeRank}`;
  if (free.length === 0) return "the job has all its nodes";
  return Number.isInteger(node.numProcesses) && node.numProcesses > 0 ? undefined : "it has no processes";
}

/** Node 0's side: admits nodes until all are there. A node that leaves before then frees its place. */
export async function gather(server: Server, rendezvous: Rendezvous): Promise<Meeting> {
  const { terms, self, signal } = rendezvous;
  const members = new Map<number, Member>();
  const sockets = new Set<Socket>();
  const otherRanks = Array.from({ length: terms.nnodes - 1 }, (_, index) => index + 1);
  const freeRanks = () => otherRanks.filter((rank) => !members.has(rank));

  function takeStock(): void {
    if (freeRanks().length === 0) return void server.emit("complete");
    const names = [self.name, ...Array.from(members.values(), ({ node }) => node.name)];
    const detail = rendezvous.nodeRank === 0 ? `absent: node ${freeRanks().join(", ")}` : names.join(", ");
    rendezvous.obstacle = `only ${names.length} of ${terms.nnodes} nodes joined (${detail})`;
    for (const { link } of members.values())
      void link.send({ type: "waiting", obstacle: rendezvous.obstacle });
  }

  async function admit(socket: Socket): Promise<void> {
    sockets.add(socket);
    const link = openLink(socket);
    const request = (await link.receive()) as Join;
    const reason = objection(request, terms, freeRanks());
    if (reason) return link.send({ type: "refused", reason }).then(() => link.close());

    const rank = request.nodeRank ?? freeRanks()[0]!;
    members.set(rank, {
      node: { ...request.node, address: request.node.address || link.remoteAddress },
      link,
      socket,
    });
    socket.on("close", () => {
      if (server.listening && members.delete(rank)) takeStock();
    });
    takeStock();
  }

  server.on("connection", (socket) => void admit(socket).catch(() => socket.destroy()));
  takeStock();
  try {
    await once(server, "complete", { signal });
    for (const { socket } of members.values()) sockets.delete(socket);
  } finally {
    // From here on the port is the store's.
    server.close();
    for (const socket of sockets) socket.destroy();
  }

  const nodes = [self, ...otherRanks.map((rank) => members.get(rank)!.node)];
  for (const [nodeRank, { link }] of members) void link.send({ type: "roster", nodeRank, nodes });
  return { nodeRank: 0, nodes, links: new Map(Array.from(members, ([rank, { link }]) => [rank, link])) };
}
