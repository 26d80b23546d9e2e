import { once } from "node:events";
import type { Server, Socket } from "node:net";
import {
  type NodeConnection,
  type NodeDescription,
  type NodeMessage,
  openConnection,
  PROTOCOL_VERSION,
  type SharedFlags,
} from "./connection.js";
import type { Membership, Rendezvous } from "./types.js";

type Join = Extract<NodeMessage, { type: "join" }>;

interface Member {
  node: NodeDescription;
  connection: NodeConnection;
  socket: Socket;
}

function reasonToRefuse(
  { version, terms, nodeRank, node }: Join,
  ours: SharedFlags,
  free: number[],
): string | undefined {
  if (version !== PROTOCOL_VERSION) return "it runs another version of torch-distributor";
  const flag = Object.keys(ours).find((name) => terms[name] !== ours[name]);
  if (flag) return `--${flag} is ${terms[flag]} here, but ${ours[flag]} on node 0`;
  if (nodeRank !== undefined && !free.includes(nodeRank)) return `another node has --node-rank ${nodeRank}`;
  if (free.length === 0) return "the job has all its nodes";
  return Number.isInteger(node.numProcesses) && node.numProcesses > 0 ? undefined : "it has no processes";
}

/** Node 0's side: admits nodes until all are there. If one disconnects before then, another may take its node rank. */
export async function acceptNodes(server: Server, rendezvous: Rendezvous): Promise<Membership> {
  const { terms, self, signal } = rendezvous;
  const members = new Map<number, Member>();
  const sockets = new Set<Socket>();
  const otherRanks = Array.from({ length: terms.nnodes - 1 }, (_, index) => index + 1);
  const freeRanks = () => otherRanks.filter((rank) => !members.has(rank));

  function checkProgress(): void {
    if (freeRanks().length === 0) return void server.emit("complete");
    const names = [self.name, ...Array.from(members.values(), ({ node }) => node.name)];
    const detail = rendezvous.nodeRank === 0 ? `absent: node ${freeRanks().join(", ")}` : names.join(", ");
    rendezvous.obstacle = `only ${names.length} of ${terms.nnodes} nodes joined (${detail})`;
    for (const { connection } of members.values())
      void connection.send({ type: "waiting", obstacle: rendezvous.obstacle });
  }

  async function admit(socket: Socket): Promise<void> {
    sockets.add(socket);
    const connection = openConnection(socket);
    const request = (await connection.receive()) as Join;
    const reason = reasonToRefuse(request, terms, freeRanks());
    if (reason) return connection.send({ type: "refused", reason }).then(() => connection.close());

    const rank = request.nodeRank ?? freeRanks()[0]!;
    members.set(rank, {
      node: { ...request.node, address: request.node.address || connection.remoteAddress },
      connection,
      socket,
    });
    socket.on("close", () => {
      if (server.listening && members.delete(rank)) checkProgress();
    });
    checkProgress();
  }

  server.on("connection", (socket) => void admit(socket).catch(() => socket.destroy()));
  checkProgress();
  try {
    await once(server, "complete", { signal });
    for (const { socket } of members.values()) sockets.delete(socket);
  } finally {
    // Frees the port, on which rank 0 will serve the store.
    server.close();
    for (const socket of sockets) socket.destroy();
  }

  const nodes = [self, ...otherRanks.map((rank) => members.get(rank)!.node)];
  for (const [nodeRank, { connection }] of members) void connection.send({ type: "roster", nodeRank, nodes });
  return {
    nodeRank: 0,
    nodes,
    connections: new Map(Array.from(members, ([rank, { connection }]) => [rank, connection])),
  };
}
