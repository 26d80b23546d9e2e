import { addon } from "../addon/addon.js";
import { inBackground } from "../addon/background.js";
import type { NativeGroup } from "../addon/distributed-api.js";
import { deserializeData, serializeData } from "../payload/data.js";
import { outsideScope } from "../torch/scope.js";
import { warnOfLostGraphs } from "./lost-gradients.js";
import type {
  AllToAllOptions,
  Operations,
  Data,
  MessageOptions,
  MonitoredBarrierOptions,
  ReduceOptions,
} from "./operations.js";
import { runNow, start } from "./submit.js";

/**
 * What a group's ranks can do together. Each method has a blocking form that ends in Sync, and all run in the order of the calls.
 * Leave a buffer alone until its call has finished. `src` and `dst` are global ranks.
 */
export abstract class Collectives {
  readonly #native: NativeGroup;
  readonly #operations: Operations;

  protected constructor(native: NativeGroup, operations: Operations) {
    this.#native = native;
    this.#operations = operations;
  }

  /** Reduces `data` across the ranks, in place. Every rank gets the result. */
  allReduce(data: Data, options?: ReduceOptions): Promise<void> {
    return start(this.#native, () => this.#operations.allReduce(data, options));
  }

  allReduceSync(data: Data, options?: ReduceOptions): void {
    runNow(this.#native, this.#operations.allReduce(data, options));
  }

  /** Reduces into `dst`'s `data`. The other ranks' stays as it is. */
  reduce(data: Data, dst: number, options?: ReduceOptions): Promise<void> {
    return start(this.#native, () => this.#operations.reduce(data, dst, options));
  }

  reduceSync(data: Data, dst: number, options?: ReduceOptions): void {
    runNow(this.#native, this.#operations.reduce(data, dst, options));
  }

  /** Reduces `input`, which has a share for each rank, and puts this rank's share in `output`. */
  reduceScatter(output: Data, input: Data, options?: ReduceOptions): Promise<void> {
    return start(this.#native, () => this.#operations.reduceScatter(output, input, options));
  }

  reduceScatterSync(output: Data, input: Data, options?: ReduceOptions): void {
    runNow(this.#native, this.#operations.reduceScatter(output, input, options));
  }

  /** Copies `src`'s `data` into every other rank's. */
  broadcast(data: Data, src: number): Promise<void> {
    return start(this.#native, () => this.#operations.broadcast(data, src));
  }

  broadcastSync(data: Data, src: number): void {
    runNow(this.#native, this.#operations.broadcast(data, src));
  }

  /** Fills `output` with every rank's `input`, in rank order. */
  allGather(output: Data, input: Data): Promise<void> {
    return start(this.#native, () => this.#operations.allGather(output, input));
  }

  allGatherSync(output: Data, input: Data): void {
    runNow(this.#native, this.#operations.allGather(output, input));
  }

  /** Fills `dst`'s `output` with every rank's `input`. The other ranks need no `output`. */
  gather(output: Data | null | undefined, input: Data, dst: number): Promise<void> {
    return start(this.#native, () => this.#operations.gather(output, input, dst));
  }

  gatherSync(output: Data | null | undefined, input: Data, dst: number): void {
    runNow(this.#native, this.#operations.gather(output, input, dst));
  }

  /** Sends each rank its share of `src`'s `input`. The other ranks need no `input`. */
  scatter(output: Data, input: Data | null | undefined, src: number): Promise<void> {
    return start(this.#native, () => this.#operations.scatter(output, input, src));
  }

  scatterSync(output: Data, input: Data | null | undefined, src: number): void {
    runNow(this.#native, this.#operations.scatter(output, input, src));
  }

  /** Sends each rank its share of `input`, and fills `output` with theirs for this rank. */
  allToAll(output: Data, input: Data, options?: AllToAllOptions): Promise<void> {
    return start(this.#native, () => this.#operations.allToAll(output, input, options));
  }

  allToAllSync(output: Data, input: Data, options?: AllToAllOptions): void {
    runNow(this.#native, this.#operations.allToAll(output, input, options));
  }

  /** Waits until every rank has called it. */
  barrier(): Promise<void> {
    return start(this.#native, () => this.#operations.barrier());
  }

  barrierSync(): void {
    runNow(this.#native, this.#operations.barrier());
  }

  /** A barrier with a deadline of its own, whose error names the ranks that did not come. */
  monitoredBarrier(options?: MonitoredBarrierOptions): Promise<void> {
    return start(this.#native, () => this.#operations.monitoredBarrier(options));
  }

  monitoredBarrierSync(options?: MonitoredBarrierOptions): void {
    runNow(this.#native, this.#operations.monitoredBarrier(options));
  }

  /** Sends to a `recv` on `dst`. It does not wait for queued collectives, nor they for it. */
  send(data: Data, dst: number, options?: MessageOptions): Promise<void> {
    return start(this.#native, () => this.#operations.send(data, dst, options));
  }

  sendSync(data: Data, dst: number, options?: MessageOptions): void {
    runNow(this.#native, this.#operations.send(data, dst, options));
  }

  /** Receives `src`'s next message with this tag, which must have `data`'s dtype and length. */
  recv(data: Data, src: number, options?: MessageOptions): Promise<void> {
    return start(this.#native, () => this.#operations.recv(data, src, options));
  }

  recvSync(data: Data, src: number, options?: MessageOptions): void {
    runNow(this.#native, this.#operations.recv(data, src, options));
  }

  /** Every rank's value, in rank order: structured-clone data and tensors. For groups of Node ranks only. */
  allGatherObject<Value>(value: Value): Promise<Value[]> {
    return inBackground<Buffer[], Value[]>(
      (callback) => addon.startBlobExchange(this.#native, encode(value), null, callback),
      decodeAllLater,
    );
  }

  allGatherObjectSync<Value>(value: Value): Value[] {
    return decodeAll(addon.runBlobExchange(this.#native, encode(value), null));
  }

  /** A copy of `src`'s value. The other ranks' `value` is not read. For groups of Node ranks only. */
  broadcastObject<Value>(value: Value | undefined, src: number): Promise<Value> {
    return inBackground<Buffer[], Value>(
      (callback) => addon.startBlobExchange(this.#native, ...this.#broadcastArguments(value, src), callback),
      decodeOneLater,
    );
  }

  broadcastObjectSync<Value>(value: Value | undefined, src: number): Value {
    return decodeAll<Value>(addon.runBlobExchange(this.#native, ...this.#broadcastArguments(value, src)))[0]!;
  }

  #broadcastArguments(value: unknown, src: number): [bytes: Uint8Array, root: number] {
    const root = this.#operations.member("src", src);
    return [this.#operations.isThisRank(root) ? encode(value) : new Uint8Array(), root];
  }
}

function encode(value: unknown): Uint8Array {
  const bytes = serializeData(value);
  warnOfLostGraphs(value);
  return bytes;
}

function decodeAll<Value>(blobs: Uint8Array[]): Value[] {
  return blobs.map((blob) => deserializeData(blob) as Value);
}

/** An async result may be decoded during a later call, whose `scope()` must not dispose its tensors. */
function decodeAllLater<Value>(blobs: Uint8Array[]): Value[] {
  return outsideScope(() => decodeAll(blobs));
}

function decodeOneLater<Value>(blobs: Uint8Array[]): Value {
  return decodeAllLater<Value>(blobs)[0]!;
}
