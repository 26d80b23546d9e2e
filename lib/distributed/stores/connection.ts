import { inBackground } from "../../addon/background.js";
import type { Callback, NativeStore } from "../../addon/distributed-api.js";

export interface OpenStore {
  native: NativeStore;
  /** An address of this host that the store's other users can reach, if the store knows one. */
  localAddress?: string;
}

/** A native store that may still be opening. A store and its PrefixStores share one. */
export class Connection {
  #store: OpenStore | Promise<OpenStore>;
  #requestsWaiting = 0;

  constructor(store: OpenStore | Promise<OpenStore>) {
    this.#store = store;
    if (!(store instanceof Promise)) return;
    // A failure to open stays in the promise, and rejects every request.
    store.then(
      (opened) => (this.#store = opened),
      () => {},
    );
  }

  async opened(): Promise<OpenStore> {
    return this.#store;
  }

  /** Requests run in order. Once the store is open they start at once, so they need no turn of the event loop. */
  request<Result>(start: (native: NativeStore, callback: Callback<Result>) => void): Promise<Result> {
    const send = ({ native }: OpenStore) => inBackground<Result>((callback) => start(native, callback));
    if (!(this.#store instanceof Promise) && this.#requestsWaiting === 0) return send(this.#store);
    this.#requestsWaiting++;
    return Promise.resolve(this.#store).then((store) => {
      this.#requestsWaiting--;
      return send(store);
    });
  }
}
