import { MAX_VALUE_BYTES, RefusedRequest } from "./wire.js";

const MAX_TOTAL_BYTES = 2 ** 30;
/** About what an entry costs beyond its bytes, so that the limit also holds for many small ones. */
const ENTRY_BYTES = 256;
const EMPTY = Buffer.alloc(0);

const sizeOf = (key: string, value: Buffer | undefined) =>
  value ? key.length + value.length + ENTRY_BYTES : 0;

interface Waiter {
  /** The keys that it still waits for. */
  keys: Set<string>;
  /** At a barrier, the count that its key must reach. */
  count?: bigint;
  wake: () => void;
}

/** A store's keys and queues, and who waits for them. */
export class StoreTable {
  readonly #values = new Map<string, Buffer>();
  readonly #queues = new Map<string, Buffer[]>();
  readonly #waiters = new Map<string, Set<Waiter>>();
  #totalBytes = 0;

  get keys(): string[] {
    return [...this.#values.keys()];
  }

  has(key: string): boolean {
    return this.#values.has(key) || this.#queues.has(key);
  }

  /** Clients wait for a key before they get it, so it is missing only if another has just deleted it. */
  get(key: string): Buffer {
    return this.#values.get(key) ?? EMPTY;
  }

  set(key: string, value: Buffer): void {
    this.#grow(sizeOf(key, value) - sizeOf(key, this.#values.get(key)));
    this.#values.set(key, value);
    for (const waiter of this.#waiters.get(key) ?? [])
      if (waiter.count === undefined || (this.#integerAt(key) ?? 0n) >= waiter.count)
        this.#notify(waiter, key);
  }

  append(key: string, more: Buffer): void {
    if (this.get(key).length + more.length > MAX_VALUE_BYTES)
      throw new RefusedRequest(`it would make a value of over ${MAX_VALUE_BYTES} bytes`);
    this.set(key, Buffer.concat([this.get(key), more]));
  }

  /** For a key that is missing and was expected to have a value, c10d answers with that value. */
  compareSet(key: string, expected: Buffer, desired: Buffer): Buffer {
    if (this.get(key).equals(expected)) this.set(key, desired);
    return this.#values.get(key) ?? expected;
  }

  add(key: string, amount: bigint): bigint {
    const value = this.#integerAt(key);
    if (value === undefined) throw new RefusedRequest(`it adds to the key "${key}", which holds no integer`);
    const sum = BigInt.asIntN(64, value + amount);
    this.set(key, Buffer.from(String(sum)));
    return sum;
  }

  delete(key: string): boolean {
    this.#grow(-sizeOf(key, this.#values.get(key)));
    return this.#values.delete(key);
  }

  queueLength(key: string): number {
    return this.#queues.get(key)?.length ?? 0;
  }

  /** One item serves one waiter, the earliest. */
  push(key: string, value: Buffer): void {
    this.#grow(sizeOf(key, value));
    const queue = this.#queues.get(key) ?? [];
    queue.push(value);
    this.#queues.set(key, queue);
    const [first] = this.#waiters.get(key) ?? [];
    if (first) this.#notify(first, key);
  }

  pop(key: string): Buffer | undefined {
    const value = this.#queues.get(key)?.shift();
    this.#grow(-sizeOf(key, value));
    if (this.queueLength(key) === 0) this.#queues.delete(key);
    return value;
  }

  /** Calls `wake` when each key has been there. Returns a function that cancels the wait. */
  wait(keys: string[], wake: () => void): () => void {
    return this.#addWaiter({ keys: new Set(keys.filter((key) => !this.has(key))), wake });
  }

  /** Adds 1 to the key, and then waits for it to reach `count`. */
  barrier(key: string, count: bigint, wake: () => void): () => void {
    const isLast = this.add(key, 1n) >= count;
    return this.#addWaiter({ keys: new Set(isLast ? [] : [key]), count, wake });
  }

  #addWaiter(waiter: Waiter): () => void {
    for (const key of waiter.keys) this.#waiters.set(key, (this.#waiters.get(key) ?? new Set()).add(waiter));
    if (waiter.keys.size === 0) waiter.wake();
    return () => waiter.keys.forEach((key) => this.#forget(waiter, key));
  }

  #notify(waiter: Waiter, key: string): void {
    this.#forget(waiter, key);
    if (waiter.keys.size === 0) waiter.wake();
  }

  #forget(waiter: Waiter, key: string): void {
    const waiters = this.#waiters.get(key)!;
    waiter.keys.delete(key);
    waiters.delete(waiter);
    if (waiters.size === 0) this.#waiters.delete(key);
  }

  /** As C++'s `stoll` reads it. A missing key counts as 0. */
  #integerAt(key: string): bigint | undefined {
    const digits = /^\s*[+-]?\d+/.exec(this.#values.get(key)?.toString("latin1", 0, 64) ?? "0");
    return digits ? BigInt(digits[0]) : undefined;
  }

  #grow(bytes: number): void {
    if (this.#totalBytes + bytes > MAX_TOTAL_BYTES)
      throw new RefusedRequest(`the store would hold over ${MAX_TOTAL_BYTES} bytes`);
    this.#totalBytes += bytes;
  }
}
