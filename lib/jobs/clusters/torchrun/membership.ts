import { once } from "node:events";
import { hostname } from "node:os";
import { interfaceWith, isLoopback } from "../../../support/system/addresses.js";
import { onAnyAbort } from "../../../support/system/abort.js";
import type { Host, Membership } from "../cluster.js";
import { chosenAddresses, outwardOf, resolveHost } from "./addresses.js";
import type { NodeListener } from "./listener.js";
import { QUIET_WAIT_MS, type RendezvousOptions, timedOut } from "./messages.js";
import type { Roster } from "./roster.js";

export interface MembershipSettings {
  /** Node 0 itself. */
  own: Host;
  listener: NodeListener;
  roster: Roster;
  options: RendezvousOptions;
  notify: (message: string) => void;
}

/** Node 0's decision of which nodes take part in each attempt. */
export class NodeMembership implements Membership {
  readonly isElastic: boolean;
  readonly #settings: MembershipSettings;
  #chosenAddresses?: string[];
  /** Those of the last attempt. */
  #hosts?: Host[];

  constructor(settings: MembershipSettings) {
    this.#settings = settings;
    this.isElastic = settings.options.minNodes < settings.options.maxNodes;
  }

  get isCancelled(): boolean {
    return !this.isElastic && this.#settings.roster.hasCancel;
  }

  async next(signal: AbortSignal): Promise<Host[]> {
    const { own, listener, roster, options } = this.#settings;
    const { minNodes, maxNodes, lastCallMs } = options;
    const timeoutMs = this.#hosts && !this.isElastic ? options.hostTimeoutMs : options.timeoutMs;
    if (this.#count < minNodes && !listener.takesJoins) {
      await own.agent.send({ type: "close-store" });
      await listener.resumeJoins();
    }
    do {
      if (!(await this.#waitFor(minNodes, timeoutMs, signal)))
        throw timedOut(options, timeoutMs, this.#shortage());
      if (!this.#hosts) await this.#waitFor(maxNodes, lastCallMs, signal);
    } while (this.#count < minNodes);
    if (!this.isElastic) listener.pauseJoins();
    this.#hosts = [own, ...roster.members.map(({ host }) => host)];
    await this.#findOwnAddress();
    return this.#hosts;
  }

  onArrival(listener: (name: string) => void): Disposable {
    const { roster } = this.#settings;
    const check = () => {
      const newcomer = roster.members.find(({ host }) => !this.#hosts!.includes(host));
      // After a loss, the next attempt takes in a spare anyway.
      const hasLoss = this.#hosts!.some(({ remote }) => remote?.loss);
      if (newcomer && !hasLoss) listener(newcomer.host.name);
    };
    roster.on("change", check);
    check();
    return { [Symbol.dispose]: () => roster.off("change", check) };
  }

  announce(message: string): void {
    this.#settings.roster.tell({ type: "notice", message });
  }

  get #count(): number {
    return this.#settings.roster.members.length + 1;
  }

  /** Resolves to whether there are that many nodes in time. */
  async #waitFor(count: number, timeoutMs: number, signal: AbortSignal): Promise<boolean> {
    const { roster, notify } = this.#settings;
    const wait = new AbortController();
    const tell = () => {
      if (this.#count >= count) return;
      const message = `Waiting up to ${timeoutMs / 1000} s: ${this.#shortage(count)}.`;
      notify(message);
      this.announce(message);
    };
    let isLong = false;
    const timers = [
      setTimeout(() => wait.abort(), timeoutMs),
      setTimeout(() => ((isLong = true), tell()), this.#hosts ? 0 : QUIET_WAIT_MS),
    ];
    using _ = onAnyAbort([signal], () => wait.abort());
    while (this.#count < count && !wait.signal.aborted) {
      await once(roster, "change", { signal: wait.signal }).then(
        () => isLong && tell(),
        () => {},
      );
    }
    timers.forEach(clearTimeout);
    signal.throwIfAborted();
    return this.#count >= count;
  }

  #shortage(count = this.#settings.options.minNodes): string {
    const { roster, options } = this.#settings;
    const names = [hostname(), ...roster.members.map((node) => node.hostname)];
    const detail = options.nodeRank === 0 ? `absent: node ${roster.freeRanks.join(", ")}` : names.join(", ");
    return `only ${names.length} of ${count} nodes joined (${detail})`;
  }

  /**
   * MASTER_ADDR is the name that the user gave. But a host's own name often resolves to loopback there, and the store
   * would then be out of the other nodes' reach, so node 0 uses its outward address instead.
   */
  async #findOwnAddress(): Promise<void> {
    const { own, roster, options } = this.#settings;
    this.#chosenAddresses ??= await chosenAddresses(options.localAddress);
    const outward = outwardOf([...this.#chosenAddresses, ...roster.members.map((node) => node.localAddress)]);
    own.address = outward && (await resolveHost(options.host)).some(isLoopback) ? outward : options.host;
    own.networkInterface = outward && interfaceWith(outward);
  }
}
