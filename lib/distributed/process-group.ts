import { addon } from "../addon/addon.js";
import { inBackground } from "../addon/background.js";
import type { Membership, NativeGroup } from "../addon/distributed-api.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { readOptions } from "../support/validation/options.js";
import { Operations } from "./operations.js";
import { Collectives } from "./collectives.js";
import { type Backend, connect, type Connected, type Plan } from "./connect.js";
import { PrefixStore } from "./stores/simple-stores.js";
import type { Store } from "./stores/store.js";
import { TIMEOUT_CHECKS, codedError } from "./waiting.js";

interface GroupState extends Connected {
  id: string;
  plan: Plan;
  store: Store;
  members: Membership;
  onDestroyed(): void | Promise<void>;
}

export interface NewGroupOptions {
  /** The default is this group's. */
  timeoutMs?: number;
}

export let nativeGroupOf: (group: ProcessGroup) => NativeGroup;

/**
 * Ranks that are connected to each other. `initProcessGroup()` makes the first group, and `newGroup()` the others.
 *
 * Every rank of a group must make the same collective calls, in the same order. Each call has a blocking form that
 * ends in `Sync`. Leave a tensor alone until its call has finished. `src` and `dst` are global ranks, in subgroups
 * too.
 *
 * @example
 * const group = await initProcessGroup();
 * const loss = torch.tensor([0.25]);
 * await group.allReduce(loss, { op: "avg" });
 */
export class ProcessGroup extends Collectives {
  /** This process's rank within the group, from 0. */
  readonly rank: number;
  /** The number of ranks in the group. */
  readonly worldSize: number;
  /** The members' global ranks, in order. */
  readonly ranks: readonly number[];
  /** What carries the group's tensors: the backend that "auto" chose, or that was asked for. */
  readonly backend: Backend;

  readonly #state: GroupState;
  readonly #operations: Operations;
  readonly #subgroups = new Set<ProcessGroup>();
  #subgroupsNamed = 0;
  /** Subgroups connect one at a time, since Gloo holds the store while it waits for a peer. */
  #connecting: Promise<unknown> = Promise.resolve();
  #destroyed: Promise<void> | undefined;

  static {
    nativeGroupOf = (group) => group.#state.native;
  }

  constructor(state: GroupState) {
    const operations = new Operations(state.members);
    super(state.native, operations);
    this.rank = state.members.rank;
    this.worldSize = state.members.ranks.length;
    this.ranks = Object.freeze(state.members.ranks);
    this.backend = state.backend;
    this.#state = state;
    this.#operations = operations;
  }

  /**
   * Makes a group of some of this one's ranks. Every rank of this group must call it, member or not, and in the same
   * order.
   *
   * @param ranks The members' global ranks.
   * @param options The new group's timeout.
   * @returns The new group, or `undefined` on a rank that is not a member.
   *
   * @example
   * const pair = await group.newGroup([0, 1]);
   * await pair?.allReduce(x);
   */
  async newGroup(ranks: readonly number[], options: NewGroupOptions = {}): Promise<ProcessGroup | undefined> {
    const { timeoutMs = this.#state.plan.timeoutMs } = readOptions("newGroup()", options, TIMEOUT_CHECKS);
    if (!Array.isArray(ranks) || ranks.length === 0 || new Set(ranks).size !== ranks.length) {
      throw invalidArgument("ranks", "an array of one or more different ranks", ranks);
    }
    const places = ranks
      .map((rank: number) => this.#operations.member("each of ranks", rank))
      .sort((a, b) => a - b);
    if (this.#destroyed) throw codedError("ERR_GROUP_CLOSED", "This process group has been destroyed.");

    // Python numbers its subgroups' keys in the same way, so its ranks can be members.
    const store = new PrefixStore(`${++this.#subgroupsNamed}/`, this.#state.store);
    const id = `${this.#state.id}/${this.#subgroupsNamed}`;
    const subgroup = this.#connecting.then(() =>
      this.#join(id, places, store, { ...this.#state.plan, timeoutMs }),
    );
    // The caller gets the error. This chain only orders the attempts.
    this.#connecting = subgroup.catch(() => {});
    return subgroup;
  }

  /**
   * Finishes the collectives and sends that are queued, rejects the receives, and frees the group and its subgroups.
   * A script that is about to exit need not call it.
   */
  destroy(): Promise<void> {
    return (this.#destroyed ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.destroy();
  }

  async #join(id: string, places: number[], store: Store, plan: Plan): Promise<ProcessGroup | undefined> {
    const members = { rank: places.indexOf(this.rank), ranks: places.map((place) => this.ranks[place]!) };
    const connected = await connect(id, plan, store, members, () =>
      addon.checkPresent(this.#state.native, places),
    );
    if (!connected) return undefined;
    const onDestroyed = () => void this.#subgroups.delete(subgroup);
    const subgroup = new ProcessGroup({ ...connected, id, plan, store, members, onDestroyed });
    this.#subgroups.add(subgroup);
    return subgroup;
  }

  async #close(): Promise<void> {
    const closed = inBackground<void>((callback) => addon.closeGroup(this.#state.native, callback));
    await Promise.all([closed, this.#connecting]);
    this.#state.shown[Symbol.dispose]();
    await Promise.all([...this.#subgroups].map((subgroup) => subgroup.destroy()));
    await this.#state.onDestroyed();
  }
}
