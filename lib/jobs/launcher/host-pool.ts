import { onAnyAbort } from "../../support/system/abort.js";
import { MAX_DURATION_MS } from "../../support/validation/checks.js";
import type { Allocation } from "../clusters/cluster.js";
import { LoadedModules } from "./files/loaded-modules.js";

/** Hosts that can go back to their pool after a job. */
export interface PooledAllocation extends Allocation {
  /** Whether an earlier job has used them. They may have been lost since. */
  isReused: boolean;
  /** The driver's variables when the agents started, which they and their ranks inherit. */
  readonly environment: string;
  readonly modules: LoadedModules;
}

type Allocate = (signal: AbortSignal) => Promise<Allocation>;

/** The pools that may have idle hosts. */
const openPools = new Set<HostPool>();

/** A driver that has nothing left to do ends its hosts in good order, and does not leave them to notice its exit. */
function releaseAllIdle(): void {
  for (const pool of openPools) void pool.releaseIdle();
}

/**
 * The hosts that `reuseRanks` keeps between jobs. A job has its hosts to itself, so jobs that overlap make the pool
 * grow. The hosts never keep the driver alive: only `hold()` does.
 */
export class HostPool {
  readonly #idle: PooledAllocation[] = [];
  /** Jobs that wait for the cluster, and would rather have hosts that come free first. */
  readonly #waiting = new Set<(allocation: PooledAllocation) => void>();
  readonly #holds = new Set<Promise<void>>();
  #isClosed = false;

  /** Until the result is disposed of, the driver stays alive and `close()` waits. */
  hold(): Disposable {
    const timer = setInterval(() => {}, MAX_DURATION_MS);
    let resolve: () => void;
    const held = new Promise<void>((ended) => (resolve = ended));
    this.#holds.add(held);
    return {
      [Symbol.dispose]: () => {
        clearInterval(timer);
        this.#holds.delete(held);
        resolve();
      },
    };
  }

  /** Idle hosts, or else new ones from `allocate`. */
  async take(allocate: Allocate, signal: AbortSignal): Promise<PooledAllocation> {
    for (;;) {
      const allocation = this.#idle.pop() ?? (await this.#allocate(allocate, signal));
      if (!allocation.isReused || allocation.environment === JSON.stringify(process.env)) return allocation;
      await allocation.release();
    }
  }

  /** For hosts whose agents have ended their job. */
  async giveBack(allocation: PooledAllocation): Promise<void> {
    allocation.isReused = true;
    const [offer] = this.#waiting;
    if (offer) return offer(allocation);
    if (this.#isClosed || !allocation.unref) return allocation.release();
    allocation.unref();
    this.#idle.push(allocation);
    if (openPools.size === 0) process.on("beforeExit", releaseAllIdle);
    openPools.add(this);
  }

  async releaseIdle(): Promise<void> {
    using _ = this.hold();
    openPools.delete(this);
    if (openPools.size === 0) process.off("beforeExit", releaseAllIdle);
    await Promise.all(this.#idle.splice(0).map((allocation) => allocation.release()));
  }

  /** Lets the jobs that run finish, and resolves when no host is left. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([this.releaseIdle(), ...this.#holds]);
  }

  /** On a full cluster, a job would otherwise wait in the queue for ever, behind our own idle hosts. */
  async #allocate(allocate: Allocate, signal: AbortSignal): Promise<PooledAllocation> {
    const environment = JSON.stringify(process.env);
    const leaveQueue = new AbortController();
    let offered: PooledAllocation | undefined;
    const offer = (allocation: PooledAllocation) => {
      this.#waiting.delete(offer);
      offered = allocation;
      leaveQueue.abort();
    };
    this.#waiting.add(offer);
    using _ = onAnyAbort([signal], (reason) => leaveQueue.abort(reason));
    try {
      const allocation = await allocate(leaveQueue.signal).finally(() => this.#waiting.delete(offer));
      if (offered) await this.giveBack(offered);
      return { ...allocation, isReused: false, environment, modules: new LoadedModules() };
    } catch (error) {
      if (offered) return offered;
      throw error;
    }
  }
}
