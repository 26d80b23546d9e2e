import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { onAnyAbort, unlessAborted } from "../../../support/system/abort.js";
import { interfaceWith } from "../../../support/system/addresses.js";
import { readManifest } from "../../../support/system/package.js";
import { connectTo } from "../../hosts/socket.js";
import { dialLink, type Link } from "../../link/index.js";
import { addressesOf, chosenAddresses, outwardOf } from "./addresses.js";
import * as messages from "./messages.js";

const RETRY_MS = 200;

/** Node 0, as a node that it has admitted sees it. */
export interface NodeZero {
  name: string;
  /** As this node's user gave it. */
  address: string;
  /** Our interface on the network that reaches it. */
  networkInterface?: string;
  /** Whether it would take this node in again after giving it up. */
  takesReturns: boolean;
  link: Link;
  channel: messages.NodeZeroChannel;
}

/** `isReturn` says that this node has been a member, and lost touch. */
export type JoinNodeZero = (
  signal: AbortSignal,
  notify: (message: string) => void,
  isReturn: boolean,
) => Promise<NodeZero>;

class JoinRefused extends Error {}

async function askToJoin(
  options: messages.RendezvousOptions,
  chosen: string[],
  signal: AbortSignal,
): Promise<NodeZero> {
  const { host, terms, nodeRank, numProcesses, localAddress: address } = options;
  let { port } = options;
  let local = "";
  async function connect(giveUp: AbortSignal) {
    const socket = await connectTo(host, port, giveUp);
    ({ local } = addressesOf(socket));
    return socket;
  }
  const link = await dialLink({
    token: messages.PUBLIC_TOKEN,
    peerTimeoutMs: options.hostTimeoutMs,
    signal,
    connect,
  });
  try {
    const channel = link.open(messages.NODE_TOPIC) as object as messages.NodeZeroChannel;
    const { version } = readManifest();
    await channel.send({ type: "join", version, terms, nodeRank, numProcesses, address, name: hostname() });
    const answer = await unlessAborted(channel.receive(), signal);
    if (answer.type === "refused") throw new JoinRefused(`Node 0 refused this node: ${answer.reason}.`);
    if (answer.type !== "admitted") throw new Error("its job has ended");
    port = answer.redialPort;
    const outward = outwardOf([...chosen, local]);
    const takesReturns = options.minNodes < options.maxNodes || terms["max-restarts"] !== 0;
    return {
      name: answer.name,
      address: host,
      networkInterface: outward && interfaceWith(outward),
      takesReturns,
      link,
      channel,
    };
  } catch (error) {
    await link.close();
    throw error;
  }
}

/** Connects to node 0, and tries again until it is there or the time is up. */
export async function joinNodeZero(
  options: messages.RendezvousOptions,
  signal: AbortSignal,
  notify: (message: string) => void,
  isReturn: boolean,
): Promise<NodeZero> {
  const timeoutMs = isReturn ? options.hostTimeoutMs : options.timeoutMs;
  const chosen = await chosenAddresses(options.localAddress);
  const wait = new AbortController();
  let obstacle = "node 0 is absent";
  const tell = () =>
    notify(`Waiting up to ${timeoutMs / 1000} s at ${options.host}:${options.port}: ${obstacle}.`);
  const timers = [
    setTimeout(() => wait.abort(messages.timedOut(options, timeoutMs, obstacle)), timeoutMs),
    setTimeout(tell, messages.QUIET_WAIT_MS),
  ];
  using _ = onAnyAbort([signal], (reason) => wait.abort(reason));
  try {
    for (;;) {
      try {
        return await askToJoin(options, chosen, wait.signal);
      } catch (error) {
        wait.signal.throwIfAborted();
        if (error instanceof JoinRefused) throw error;
        const { message, code } = error as NodeJS.ErrnoException;
        obstacle = `node 0 is absent (${message || code})`;
      }
      await sleep(RETRY_MS);
    }
  } finally {
    timers.forEach(clearTimeout);
  }
}
