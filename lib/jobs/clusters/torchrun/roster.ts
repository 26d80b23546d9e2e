import { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import { hostname } from "node:os";
import { readManifest } from "../../../support/system/package.js";
import { RemoteHost } from "../../hosts/driver/remote-host.js";
import { type Link, LinkAcceptor } from "../../link/index.js";
import type { Host } from "../cluster.js";
import { addressesOf } from "./addresses.js";
import type { NodeListener } from "./listener.js";
import * as messages from "./messages.js";

/** A node that lives dials again at once, so one that has hung up for this long is dead. */
const REDIAL_TIMEOUT_MS = 500;
const MAX_RANKS_ON_NODE = 1024;

export interface JoinedNode {
  host: Host;
  hostname: string;
  /** Undefined for a spare, which gets the first that comes free. */
  nodeRank?: number;
  /** Our address on the network that reaches it. */
  localAddress: string;
  channel: messages.NodeChannel;
}

/** The nodes that are connected to node 0. It emits "change" when one comes or goes. */
export class Roster extends EventEmitter<{ change: [] }> {
  /** Whether a person has stopped one of them. */
  hasCancel = false;

  readonly #options: messages.RendezvousOptions;
  readonly #listener: NodeListener;
  readonly #acceptor: LinkAcceptor;
  readonly #nodes = new Set<JoinedNode>();

  constructor(listener: NodeListener, options: messages.RendezvousOptions) {
    super();
    this.#options = options;
    this.#listener = listener;
    this.#acceptor = new LinkAcceptor(
      {
        token: messages.PUBLIC_TOKEN,
        peerTimeoutMs: options.hostTimeoutMs,
        redialTimeoutMs: REDIAL_TIMEOUT_MS,
      },
      (link, socket) => void this.#admit(link, socket as Socket).catch(() => link.close()),
    );
    listener.handTo((socket) => this.#acceptor.take(socket));
  }

  /** Without node 0 and the spares, in the order of their node ranks. */
  get members(): JoinedNode[] {
    const ranked = [...this.#nodes].filter(({ nodeRank }) => nodeRank !== undefined);
    return ranked.sort((a, b) => a.nodeRank! - b.nodeRank!);
  }

  get freeRanks(): number[] {
    const taken = new Set(this.members.map(({ nodeRank }) => nodeRank));
    const all = Array.from({ length: this.#options.maxNodes - 1 }, (_, index) => index + 1);
    return all.filter((rank) => !taken.has(rank));
  }

  tell(message: messages.FromNodeZero): void {
    for (const { channel } of this.#nodes) void channel.send(message);
  }

  async close(): Promise<void> {
    this.#listener.close();
    await this.#acceptor.close("its launcher ended");
  }

  async #admit(link: Link, socket: Socket): Promise<void> {
    const addresses = addressesOf(socket);
    const channel = (await link.accept(messages.NODE_TOPIC)) as object as messages.NodeChannel;
    const request = (await channel.receive()) as messages.JoinRequest;
    this.#dropEarlierSelf(request);
    const reason = this.#reasonToRefuse(request);
    if (reason) return channel.send({ type: "refused", reason }).then(() => link.close());

    const { name, version, numProcesses, address = addresses.remote } = request;
    const remote = new RemoteHost(link, { hostname: name, version, variables: {} });
    const host = { name, address, numProcesses, remote, agent: remote.agent, buildsCommands: true };
    const node = { host, hostname: name, localAddress: addresses.local, channel };
    this.#nodes.add(node);
    void channel.send({
      type: "admitted",
      name: nodeName(hostname(), 0),
      redialPort: this.#listener.redialPort,
    });
    void link.ended.then(() => this.#remove(node));
    if (!this.#giveRank(node, request.nodeRank)) {
      const message = `The job has all its ${this.#options.maxNodes} nodes. This one waits to replace one that is lost.`;
      void channel.send({ type: "notice", message });
    }
    this.emit("change");
    if ((await channel.receive()).type === "cancel") this.hasCancel = true;
  }

  /** A node that has been started again proves that its silent self is not coming back. */
  #dropEarlierSelf({ name, nodeRank }: messages.JoinRequest): void {
    for (const node of this.#nodes) {
      const { link } = node.host.remote!;
      const isSame = nodeRank === undefined ? node.hostname === name : node.nodeRank === nodeRank;
      if (!isSame || link.session.droppedAt === undefined) continue;
      link.abandon(new Error("it has been started again"));
      this.#remove(node);
    }
  }

  #reasonToRefuse({ version, terms, nodeRank, numProcesses }: messages.JoinRequest): string | undefined {
    const { terms: ours, minNodes, maxNodes } = this.#options;
    if (version !== readManifest().version) return "it runs another version of torch-distributor";
    const flag = Object.keys(ours).find((name) => terms[name] !== ours[name]);
    if (flag) return `--${flag} is ${terms[flag]} here, but ${ours[flag]} on node 0`;
    if (nodeRank !== undefined && !this.freeRanks.includes(nodeRank))
      return `another node has --node-rank ${nodeRank}`;
    if (minNodes === maxNodes && this.freeRanks.length === 0) return "the job has all its nodes";
    const isCount = Number.isInteger(numProcesses) && numProcesses > 0 && numProcesses <= MAX_RANKS_ON_NODE;
    return isCount ? undefined : `it has ${numProcesses} processes`;
  }

  #giveRank(node: JoinedNode, nodeRank = this.freeRanks[0]): boolean {
    node.nodeRank = nodeRank;
    if (nodeRank !== undefined) node.host.name = nodeName(node.hostname, nodeRank);
    return nodeRank !== undefined;
  }

  #remove(node: JoinedNode): void {
    if (!this.#nodes.delete(node)) return;
    const spare = [...this.#nodes].find(({ nodeRank }) => nodeRank === undefined);
    if (spare) this.#giveRank(spare);
    this.emit("change");
  }
}

export const nodeName = (host: string, nodeRank: number): string => `${host} (node ${nodeRank})`;
