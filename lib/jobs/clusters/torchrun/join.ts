import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { onAbort } from "../../../support/system/abort.js";
import { openConnection, PROTOCOL_VERSION } from "./connection.js";
import type { Membership, Rendezvous } from "./types.js";

const RETRY_MS = 200;
const CONNECT_TIMEOUT_MS = 5000;

class JoinRefused extends Error {}

async function askToJoin(socket: Socket, rendezvous: Rendezvous): Promise<Membership> {
  const { terms, nodeRank, self } = rendezvous;
  socket.setTimeout(CONNECT_TIMEOUT_MS, () => socket.destroy(new Error("no answer")));
  await once(socket, "connect");
  const connection = openConnection(socket.setTimeout(0));
  await connection.send({ type: "join", version: PROTOCOL_VERSION, terms, nodeRank, node: self });
  for (;;) {
    const message = await connection.receive();
    if (message.type === "roster") return { ...message, connections: new Map([[0, connection]]) };
    if (message.type === "refused") throw new JoinRefused(`Node 0 refused this node: ${message.reason}.`);
    if (message.type !== "waiting") throw new Error("something else answered");
    rendezvous.obstacle = message.obstacle;
  }
}

/** The other nodes' side: connects to node 0, retrying, and waits until all nodes have joined. */
export async function join(rendezvous: Rendezvous): Promise<Membership> {
  const { host, port, signal } = rendezvous;
  for (;;) {
    signal.throwIfAborted();
    const socket = connect(port, host).on("error", () => {});
    using _ = onAbort(signal, () => socket.destroy(new Error("the wait is over")));
    try {
      return await askToJoin(socket, rendezvous);
    } catch (error) {
      socket.destroy();
      if (error instanceof JoinRefused) throw error;
      // Node 0 exits at its own timeout. If it had said which nodes are missing, that stays the better explanation.
      if (rendezvous.obstacle.startsWith("node 0")) {
        const { message, code } = error as NodeJS.ErrnoException;
        rendezvous.obstacle = `node 0 is absent (${message || code})`;
      }
    }
    await sleep(RETRY_MS, undefined, { signal });
  }
}
