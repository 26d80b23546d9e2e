import { RemoteHost } from "../../hosts/driver/remote-host.js";
import type { Link } from "../../link/index.js";
import type { LinkedHost } from "../linked.js";
import type { Engine } from "./engine.js";

/** Engines start a job's agents together, so one that is this late is not coming. */
const LATE_AGENT_TIMEOUT_MS = 120_000;

/** Where each rank has an agent, those with one host name make a node. */
function withSlots(hosts: LinkedHost[]): LinkedHost[] {
  const names = [...new Set(hosts.map(({ name }) => name))];
  const nodes = names.map((name) => hosts.filter((host) => host.name === name));
  return hosts.map((host) => {
    const nodeRank = names.indexOf(host.name);
    const node = nodes[nodeRank]!;
    return { ...host, slot: { nodeRank, localRank: node.indexOf(host), localWorldSize: node.length } };
  });
}

/** The agents of a job, as they join. */
export class JoiningAgents {
  /** Resolves, to the hosts in the engine's order, when all have joined. */
  readonly complete: Promise<LinkedHost[]>;
  readonly links: Link[] = [];

  readonly #engine: Engine;
  readonly #hosts = new Map<number, LinkedHost>();
  #lateAgentTimer?: NodeJS.Timeout;
  #resolve!: (hosts: LinkedHost[]) => void;
  #reject!: (reason: unknown) => void;

  constructor(engine: Engine) {
    this.#engine = engine;
    this.complete = new Promise<LinkedHost[]>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    }).finally(() => clearTimeout(this.#lateAgentTimer));
  }

  add(link: Link, seenAt?: string): void {
    this.links.push(link);
    this.#register(link, seenAt).catch((error: unknown) => this.fail(error));
  }

  /** Has no effect once all have joined. */
  fail(reason: unknown): void {
    this.#reject(reason);
  }

  async #register(link: Link, seenAt?: string): Promise<void> {
    const remote = await RemoteHost.connect(link, this.#engine.variables);
    const { hostname, variables } = remote.introduction;
    const { index, numAgents, numProcesses, name = hostname } = this.#engine.assignmentOf(variables);
    if (!(index < numAgents) || this.#hosts.has(index)) {
      const program = this.#engine.command[0];
      throw new Error(
        `${program} started other agents than the ${numAgents} that it was asked for. Check its args.`,
      );
    }
    this.#hosts.set(index, { name, numProcesses, remote, seenAt });
    if (this.#hosts.size === numAgents) {
      const hosts = Array.from({ length: numAgents }, (_, each) => this.#hosts.get(each)!);
      return this.#resolve(this.#engine.agentPerRank ? withSlots(hosts) : hosts);
    }
    this.#lateAgentTimer ??= setTimeout(() => {
      const names = Array.from(this.#hosts.values(), (host) => host.name).join(", ");
      this.fail(new Error(`Only ${this.#hosts.size} of ${numAgents} agents reached the driver (${names}).`));
    }, LATE_AGENT_TIMEOUT_MS).unref();
  }
}
