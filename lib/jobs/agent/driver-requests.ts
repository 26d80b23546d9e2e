import type { DriverReply } from "../../protocol/messages.js";

const DRIVER_GONE = "The driver did not answer. The job has ended.";

/** Shared by all of an agent's jobs, so that a late reply to one is not taken for the next one's. */
let nextId = 0;

/** The agent's requests that wait for the driver's `reply`. */
export class DriverRequests {
  readonly #waiting = new Map<number, (reply: DriverReply) => void>();
  #ended = false;

  /** Calls `send` with a new id. Resolves to the reply's value, or rejects with its error. */
  async ask<Value>(send: (id: number) => unknown): Promise<Value> {
    if (this.#ended) throw new Error(DRIVER_GONE);
    const { value, error } = await new Promise<DriverReply>((resolve) => {
      const id = nextId++;
      this.#waiting.set(id, resolve);
      send(id);
    });
    if (error !== undefined) throw new Error(error);
    return value as Value;
  }

  settle(reply: DriverReply): void {
    this.#waiting.get(reply.id)?.(reply);
    this.#waiting.delete(reply.id);
  }

  /** Fails every request, now and later: a rank that stayed blocked in `report()` could not handle its SIGTERM. */
  end(): void {
    this.#ended = true;
    for (const id of this.#waiting.keys()) this.settle({ id, error: DRIVER_GONE });
  }
}
