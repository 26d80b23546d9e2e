import type { RankReply } from "../../protocol/rank.js";

const DRIVER_GONE: RankReply = { error: "The driver did not take this report. The job has ended." };

/** The reports whose ranks are waiting for the launcher to say that it has dealt with them. */
export class Confirmations {
  readonly #waiting = new Map<number, (reply: RankReply) => void>();
  #nextId = 0;
  #ended = false;

  /** Calls `send` with an id, and resolves once that id is confirmed. */
  wait(send: (id: number) => unknown): Promise<RankReply> {
    if (this.#ended) return Promise.resolve(DRIVER_GONE);
    return new Promise((resolve) => {
      const id = this.#nextId++;
      this.#waiting.set(id, resolve);
      send(id);
    });
  }

  confirm(id: number, error?: string): void {
    this.#waiting.get(id)?.({ error });
    this.#waiting.delete(id);
  }

  /** A rank that stayed blocked in `report()` could not run its handler for SIGTERM. */
  end(): void {
    this.#ended = true;
    for (const id of this.#waiting.keys()) this.confirm(id, DRIVER_GONE.error);
  }
}
