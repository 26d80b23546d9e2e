import { addon } from "../../addon/addon.js";
import type { Callback, NativeStore } from "../../addon/distributed-api.js";
import { checkInteger, checkType, invalidArgument } from "../../support/validation/arguments.js";
import { readOptions } from "../../support/validation/options.js";
import { TIMEOUT_CHECKS, poll, timeoutError } from "../waiting.js";
import type { Connection } from "./connection.js";

export type StoreValue = string | Uint8Array;

export interface StoreOptions {
  /** How long `get` and `wait` wait for a key, and a client for its server. The default is 5 minutes. */
  timeoutMs?: number;
}

export const defaultStoreTimeoutMs = 300_000;

/** TCPStore's server drops a client that sends more than these. */
const longestKeyBytes = 8 * 1024;
const longestValueBytes = 8 * 1024 * 1024;

export interface StoreState {
  connection: Connection;
  /** Empty, or ending in a slash. */
  prefix: string;
  timeoutMs: number;
  /** Whether the store ends with this process. */
  isServer: boolean;
}

export let stateOf: (store: Store) => StoreState;

function toBytes(parameter: string, value: unknown): Uint8Array {
  const bytes = typeof value === "string" ? Buffer.from(value) : value;
  if (!(bytes instanceof Uint8Array)) throw invalidArgument(parameter, "a string or a Uint8Array", value);
  if (bytes.length > longestValueBytes) throw invalidArgument(parameter, "at most 8 MiB", value, RangeError);
  return bytes;
}

/**
 * Keys and values that processes share, which is how ranks find each other. It is PyTorch's own store, so Python can
 * use it too. `initProcessGroup()` makes one for itself, so most programs need none.
 *
 * @example
 * await store.set("greeting", "hello");
 * const greeting = String(await store.get("greeting"));
 */
export abstract class Store {
  readonly #state: StoreState;

  static {
    stateOf = (store) => store.#state;
  }

  protected constructor(state: StoreState) {
    this.#state = state;
  }

  /** Sets a key, which must be under 8 KiB, to a string or bytes of at most 8 MiB. */
  set(key: string, value: StoreValue): Promise<void> {
    return this.#request(addon.storeSet, () => [this.#fullKey(key), toBytes("value", value)]);
  }

  /** Gives a key's value. If the key is not set yet, it waits for up to the store's `timeoutMs`. */
  async get(key: string): Promise<Buffer> {
    await this.wait([key]);
    return this.#request(addon.storeGet, () => [this.#fullKey(key)]);
  }

  /** Adds to a counter that starts at 0, and gives its new value. */
  add(key: string, amount: number): Promise<number> {
    return this.#request(addon.storeAdd, () => {
      checkInteger("amount", amount, Number.MIN_SAFE_INTEGER);
      return [this.#fullKey(key), amount];
    });
  }

  /** Sets the key only if it holds `expected` ("" for a new key), and gives what it then holds. */
  compareSet(key: string, expected: StoreValue, desired: StoreValue): Promise<Buffer> {
    return this.#request(addon.storeCompareSet, () => [
      this.#fullKey(key),
      toBytes("expected", expected),
      toBytes("desired", desired),
    ]);
  }

  /** Whether all the keys are set. */
  check(keys: readonly string[]): Promise<boolean> {
    return this.#request(addon.storeCheck, () => {
      if (!Array.isArray(keys)) throw invalidArgument("keys", "an array of strings", keys);
      return [keys.map((key: string) => this.#fullKey(key))];
    });
  }

  /** Waits until all the keys are set. It polls: c10d's own wait would hold up every other call on the store. */
  async wait(keys: readonly string[], options: StoreOptions = {}): Promise<void> {
    const { timeoutMs = this.#state.timeoutMs } = readOptions("wait()", options, TIMEOUT_CHECKS);
    if (await poll(timeoutMs, () => this.check(keys))) return;
    throw timeoutError(timeoutMs, `the store to have ${keys.map((key) => JSON.stringify(key)).join(", ")}`);
  }

  /** Whether there was such a key. */
  deleteKey(key: string): Promise<boolean> {
    return this.#request(addon.storeDeleteKey, () => [this.#fullKey(key)]);
  }

  /** The number of keys that are set. */
  numKeys(): Promise<number> {
    return this.#request(addon.storeNumKeys, () => []);
  }

  /** Releases the connection, port or file now. A process that exits need not. */
  close(): Promise<void> {
    return this.#request(addon.closeStore, () => []);
  }

  /** Takes the arguments as a function, so that a bad one rejects the promise. */
  #request<Args extends unknown[], Result>(
    send: (store: NativeStore, ...rest: [...Args, Callback<Result>]) => void,
    checkedArguments: () => readonly [...NoInfer<Args>],
  ): Promise<Result> {
    try {
      const args = checkedArguments();
      return this.#state.connection.request((native, callback) => send(native, ...args, callback));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #fullKey(key: unknown): string {
    checkType("key", key, "string");
    const fullKey = this.#state.prefix + key;
    if (Buffer.byteLength(fullKey) >= longestKeyBytes)
      throw invalidArgument("key", "under 8 KiB", key, RangeError);
    return fullKey;
  }
}

export function checkStore(value: unknown): asserts value is Store {
  if (value instanceof Store) return;
  throw invalidArgument("store", "a TCPStore, FileStore, HashStore or PrefixStore", value);
}

/** The arguments with which native code finds `store`. c10d's PrefixStore adds the last slash itself. */
export async function nativeStore(store: Store): Promise<readonly [NativeStore, string]> {
  const { connection, prefix } = stateOf(store);
  return [(await connection.opened()).native, prefix.slice(0, -1)];
}
