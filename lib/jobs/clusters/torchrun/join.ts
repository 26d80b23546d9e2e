import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { onAbort } from "../../../support/system/abort.js";
import { openLink, PROTOCOL_VERSION } from "./link.js";
import type { Meeting, Rendezvous } from "./meeting.js";

const RETRY_MS = 200;
const CONNECT_TIMEOUT_MS = 5000;

class Refusal extends Error {}

async function askToJoin(socket: Socket, rendezvous: Rendezvous): Promise<Meeting> {
  const { terms, nodeRank, self } = rendezvous;
  socket.setTimeout(CONNECT_TIMEOUT_MS, () => socket.destroy(new Error("no answer")));
  await once(socket, "connect");
  const link = openLink(socket.setTimeout(0));
  await link.send({ type: "join", version: PROTOCOL_VERSION, terms, nodeRank, node: self });
  for (;;) {
    const message = await link.receive();
    if (message.type === "roster") return { ...message, links: new Map([[0, link]]) };
    if (message.type === "refused") throw new Refusal(`Node 0 refused this node: ${message.reason}.`);
    if (message.type !== "waiting") throw new Error("something else answered");
    rendezvous.obstacle = message.obstacle;
  }
}

/** The other nodes' side: tries until node 0 is there and has everyone. */
export async function join(rendezvous: Rendezvous): Promise<Meeting> {
  const { host, port, signal } = rendezvous;
  for (;;) {
    signal.throwIfAborted();
    const socket = connect(port, host).on("error", () => {});
    using _ = onAbort(signal, () => socket.destroy(new Error("the wait is over")));
    try {
      return await askToJoin(socket, rendezvous);
    } catch (error) {
      socket.destroy();
      if (error instanceof Refusal) throw error;
      // What node 0 last said is still the best news, since it leaves when its own wait is over.
      if (rendezvous.obstacle.startsWith("node 0")) {
        const { message, code } = error as NodeJS.ErrnoException;
        rendezvous.obstacle = `node 0 is absent (${message || code})`;
      }
    }
    await sleep(RETRY_MS, undefined, { signal });
  }
}
