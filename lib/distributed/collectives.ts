import { addon } from "../addon/addon.js";
import type { NativeGroup } from "../addon/distributed-api.js";
import { deserializeData, serializeData } from "../payload/data.js";
import type {
  AllToAllOptions,
  Calls,
  Data,
  MessageOptions,
  MonitoredBarrierOptions,
  ReduceOptions,
} from "./calls.js";
import { completion, runNow, start } from "./submit.js";

/**
 * What a group's ranks can do together. Each call has a Sync twin, and all run in the order in which they were made.
 * Leave a buffer alone until its call has finished. `src` and `dst` are global ranks.
 */
export abstract class Collectives {
  readonly #native: NativeGroup;
  readonly #calls: Calls;

  protected constructor(native: NativeGroup, calls: Calls) {
    this.#native = native;
    this.#calls = calls;
  }

  /** Reduces `data` across the ranks, in place. Every rank gets the result. */
  async allReduce(data: Data, options?: ReduceOptions): Promise<void> {
    await start(this.#native, this.#calls.allReduce(data, options));
  }

  allReduceSync(data: Data, options?: ReduceOptions): void {
    runNow(this.#native, this.#calls.allReduce(data, options));
  }

  /** Reduces into `dst`'s `data`. The other ranks' stays as it is. */
  async reduce(data: Data, dst: number, options?: ReduceOptions): Promise<void> {
    await start(this.#native, this.#calls.reduce(data, dst, options));
  }

  reduceSync(data: Data, dst: number, options?: ReduceOptions): void {
    runNow(this.#native, this.#calls.reduce(data, dst, options));
  }

  /** Reduces `input`, which has a share for each rank, and puts this rank's share in `output`. */
  async reduceScatter(output: Data, input: Data, options?: ReduceOptions): Promise<void> {
    await start(this.#native, this.#calls.reduceScatter(output, input, options));
  }

  reduceScatterSync(output: Data, input: Data, options?: ReduceOptions): void {
    runNow(this.#native, this.#calls.reduceScatter(output, input, options));
  }

  /** Copies `src`'s `data` into every other rank's. */
  async broadcast(data: Data, src: number): Promise<void> {
    await start(this.#native, this.#calls.broadcast(data, src));
  }

  broadcastSync(data: Data, src: number): void {
    runNow(this.#native, this.#calls.broadcast(data, src));
  }

  /** Fills `output` with every rank's `input`, in rank order. */
  async allGather(output: Data, input: Data): Promise<void> {
    await start(this.#native, this.#calls.allGather(output, input));
  }

  allGatherSync(output: Data, input: Data): void {
    runNow(this.#native, this.#calls.allGather(output, input));
  }

  /** Fills `dst`'s `output` with every rank's `input`. The other ranks need no `output`. */
  async gather(output: Data | null | undefined, input: Data, dst: number): Promise<void> {
    await start(this.#native, this.#calls.gather(output, input, dst));
  }

  gatherSync(output: Data | null | undefined, input: Data, dst: number): void {
    runNow(this.#native, this.#calls.gather(output, input, dst));
  }

  /** Deals out `src`'s `input`, a share to each rank. The other ranks need no `input`. */
  async scatter(output: Data, input: Data | null | undefined, src: number): Promise<void> {
    await start(this.#native, this.#calls.scatter(output, input, src));
  }

  scatterSync(output: Data, input: Data | null | undefined, src: number): void {
    runNow(this.#native, this.#calls.scatter(output, input, src));
  }

  /** Sends each rank its share of `input`, and fills `output` with theirs for this rank. */
  async allToAll(output: Data, input: Data, options?: AllToAllOptions): Promise<void> {
    await start(this.#native, this.#calls.allToAll(output, input, options));
  }

  allToAllSync(output: Data, input: Data, options?: AllToAllOptions): void {
    runNow(this.#native, this.#calls.allToAll(output, input, options));
  }

  /** Waits until every rank has called it. */
  async barrier(): Promise<void> {
    await start(this.#native, this.#calls.barrier());
  }

  barrierSync(): void {
    runNow(this.#native, this.#calls.barrier());
  }

  /** A barrier with a deadline of its own, whose error names the ranks that did not come. */
  async monitoredBarrier(options?: MonitoredBarrierOptions): Promise<void> {
    await start(this.#native, this.#calls.monitoredBarrier(options));
  }

  monitoredBarrierSync(options?: MonitoredBarrierOptions): void {
    runNow(this.#native, this.#calls.monitoredBarrier(options));
  }

  /** Sends to a `recv` on `dst`. It does not wait for queued collectives, nor they for it. */
  async send(data: Data, dst: number, options?: MessageOptions): Promise<void> {
    await start(this.#native, this.#calls.send(data, dst, options));
  }

  sendSync(data: Data, dst: number, options?: MessageOptions): void {
    runNow(this.#native, this.#calls.send(data, dst, options));
  }

  /** Receives `src`'s next message with this tag, which must have `data`'s dtype and length. */
  async recv(data: Data, src: number, options?: MessageOptions): Promise<void> {
    await start(this.#native, this.#calls.recv(data, src, options));
  }

  recvSync(data: Data, src: number, options?: MessageOptions): void {
    runNow(this.#native, this.#calls.recv(data, src, options));
  }

  /** Every rank's value, in rank order: structured-clone data and tensors. For groups of Node ranks only. */
  async allGatherObject<Value>(value: Value): Promise<Value[]> {
    return decode(await completion(addon.startBlobExchange(this.#native, serializeData(value), null)));
  }

  allGatherObjectSync<Value>(value: Value): Value[] {
    return decode(addon.runBlobExchange(this.#native, serializeData(value), null));
  }

  /** A copy of `src`'s value. The other ranks' `value` is not read. For groups of Node ranks only. */
  async broadcastObject<Value>(value: Value | undefined, src: number): Promise<Value> {
    return decode<Value>(
      await completion(addon.startBlobExchange(this.#native, ...this.#offer(value, src))),
    )[0]!;
  }

  broadcastObjectSync<Value>(value: Value | undefined, src: number): Value {
    return decode<Value>(addon.runBlobExchange(this.#native, ...this.#offer(value, src)))[0]!;
  }

  #offer(value: unknown, src: number): [bytes: Uint8Array, root: number] {
    const root = this.#calls.member("src", src);
    return [this.#calls.isOurs(root) ? serializeData(value) : new Uint8Array(), root];
  }
}

function decode<Value>(blobs: Uint8Array[]): Value[] {
  return blobs.map((blob) => deserializeData(blob) as Value);
}
