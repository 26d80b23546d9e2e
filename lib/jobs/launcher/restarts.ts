import { setTimeout as sleep } from "node:timers/promises";
import type { LostHost, Verdict } from "../clusters/cluster.js";
import type { RestartEvent } from "./events.js";
import { extendError, type FailureReason, lostHosts, TrainingError } from "./training-error.js";

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [1000, 30_000];

const REASONS: Record<Verdict["kind"], FailureReason> = {
  cancelled: "aborted",
  "time-limit": "timeout",
  preempted: "host-lost",
  "node-failure": "host-lost",
};

export const isHostLoss = (error: unknown): error is TrainingError =>
  error instanceof TrainingError && error.reason === "host-lost";

/** The error of a job that its engine ended. What the ranks and hosts did then is only the effect of that. */
export function explainedBy({ kind, message }: Verdict, error: TrainingError): TrainingError {
  if (kind === "node-failure" && isHostLoss(error)) return extendError(error, `${error.message} ${message}`);
  return new TrainingError(REASONS[kind], message);
}

/** Decides whether a failed attempt is followed by another, and on which hosts. */
export class RestartPolicy {
  readonly #maxRestarts: number;
  readonly #hostTimeoutMs: number;
  /** The hosts that were lost without a word, and so may be dead. */
  readonly #avoided = new Map<string, LostHost>();
  #count = 0;
  #lastFailure?: TrainingError;

  constructor(maxRestarts: number, hostTimeoutMs: number) {
    this.#maxRestarts = maxRestarts;
    this.#hostTimeoutMs = hostTimeoutMs;
  }

  /** The restarts so far. */
  get count(): number {
    return this.#count;
  }

  /** Uses up a restart, or throws `error` if none is left. */
  restartAfter(error: TrainingError): RestartEvent {
    if (this.#count >= this.#maxRestarts) throw error;
    this.noteFailure(error);
    return { restartCount: ++this.#count, error };
  }

  noteFailure(error: TrainingError): void {
    this.#lastFailure = error;
    const host = lostHosts.get(error);
    if (host && !host.remote?.hasCleanedUp)
      this.#avoided.set(host.name, { name: host.name, address: host.address });
  }

  /**
   * Gets hosts with `allocate`. On a restart it goes on trying until `hostTimeoutMs` has passed, in turns without the
   * lost hosts and with them, since they may have come back and there may be no others.
   */
  async allocate<Hosts>(
    allocate: (avoid: LostHost[]) => Promise<Hosts>,
    signal: AbortSignal,
    notify: (message: string) => void,
  ): Promise<Hosts> {
    const deadline = performance.now() + this.#hostTimeoutMs;
    for (let tries = 0; ; tries++) {
      const avoid = tries % 2 === 0 ? [...this.#avoided.values()] : [];
      try {
        const hosts = await allocate(avoid);
        if (avoid.length === 0) this.#avoided.clear();
        return hosts;
      } catch (error) {
        const leftMs = deadline - performance.now();
        if (signal.aborted || error instanceof TypeError || error instanceof RangeError) throw error;
        if (!this.#lastFailure || (leftMs <= 0 && tries > 0)) throw this.lackOfHosts(error as Error);
        const pauseMs = Math.min(
          FIRST_PAUSE_MS * 2 ** tries,
          LONGEST_PAUSE_MS,
          Math.max(leftMs, FIRST_PAUSE_MS),
        );
        notify(
          `No hosts for the restart yet. Trying again in ${Math.ceil(pauseMs / 1000)} s. ${(error as Error).message}`,
        );
        await sleep(pauseMs, undefined, { signal }).catch(() => signal.throwIfAborted());
      }
    }
  }

  /** The job's error when its cluster gives no hosts. On a restart, it still says why there was one. */
  lackOfHosts({ message }: Error): TrainingError {
    if (!this.#lastFailure) return new TrainingError("failed", message);
    const { reason, failures, message: earlier } = this.#lastFailure;
    return new TrainingError(reason, `${earlier}\nIt could not restart: ${message}`, { failures });
  }
}
