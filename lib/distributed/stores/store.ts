import { addon } from "../../addon/addon.js";
import type { NativeStore } from "../../addon/distributed-api.js";
import { checkInteger, checkType, invalidArgument } from "../../support/validation/arguments.js";
import { readOptions } from "../../support/validation/options.js";
import { TIMEOUT_CHECKS, poll, timeoutError } from "../waiting.js";

export type StoreValue = string | Uint8Array;

export interface StoreOptions {
  /** How long `get` and `wait` wait for a key, and a client for its server. The default is 5 minutes. */
  timeoutMs?: number;
}

export const defaultStoreTimeoutMs = 300_000;

/** TCPStore's server drops a client that sends more than these. */
const longestKeyBytes = 8 * 1024;
const longestValueBytes = 8 * 1024 * 1024;

export interface Connection {
  native: NativeStore;
  /** An address of this host that the store's other users can reach, if the store knows one. */
  localAddress?: string;
}

export interface StoreState {
  connection: Promise<Connection>;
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

/** Keys and values that processes share, which is how ranks find each other. It is c10d's own store. */
export abstract class Store {
  readonly #state: StoreState;

  static {
    stateOf = (store) => store.#state;
  }

  protected constructor(state: StoreState) {
    this.#state = state;
    // A failure to connect is reported by the first call.
    state.connection.catch(() => {});
  }

  async set(key: string, value: StoreValue): Promise<void> {
    const args = [this.#fullKey(key), toBytes("value", value)] as const;
    await addon.storeSet(await this.#native(), ...args);
  }

  /** Waits until the key is set. */
  async get(key: string): Promise<Buffer> {
    await this.wait([key]);
    return addon.storeGet(await this.#native(), this.#fullKey(key));
  }

  /** Adds to a counter that starts at 0, and gives its new value. */
  async add(key: string, amount: number): Promise<number> {
    const fullKey = this.#fullKey(key);
    checkInteger("amount", amount, Number.MIN_SAFE_INTEGER);
    return addon.storeAdd(await this.#native(), fullKey, amount);
  }

  /** Sets the key only if it holds `expected` ("" for a new key), and gives what it then holds. */
  async compareSet(key: string, expected: StoreValue, desired: StoreValue): Promise<Buffer> {
    const args = [this.#fullKey(key), toBytes("expected", expected), toBytes("desired", desired)] as const;
    return addon.storeCompareSet(await this.#native(), ...args);
  }

  /** Whether all the keys are set. */
  async check(keys: readonly string[]): Promise<boolean> {
    if (!Array.isArray(keys)) throw invalidArgument("keys", "an array of strings", keys);
    const fullKeys = keys.map((key: string) => this.#fullKey(key));
    return addon.storeCheck(await this.#native(), fullKeys);
  }

  /** Waits until all the keys are set. It polls: c10d's own wait would hold up every other call on the store. */
  async wait(keys: readonly string[], options: StoreOptions = {}): Promise<void> {
    const { timeoutMs = this.#state.timeoutMs } = readOptions("wait()", options, TIMEOUT_CHECKS);
    if (await poll(timeoutMs, () => this.check(keys))) return;
    throw timeoutError(timeoutMs, `the store to have ${keys.map((key) => JSON.stringify(key)).join(", ")}`);
  }

  /** Whether there was such a key. */
  async deleteKey(key: string): Promise<boolean> {
    const fullKey = this.#fullKey(key);
    return addon.storeDeleteKey(await this.#native(), fullKey);
  }

  async numKeys(): Promise<number> {
    return addon.storeNumKeys(await this.#native());
  }

  /** Lets go of the connection, port or file now. A process that exits need not. */
  async close(): Promise<void> {
    await addon.closeStore(await this.#native());
  }

  async #native(): Promise<NativeStore> {
    return (await this.#state.connection).native;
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
