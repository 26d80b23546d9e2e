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

  /**
   * Combines all ranks' `data`, element by element, and gives every rank the result.
   *
   * @param data This rank's values. The result replaces them.
   * @param options How to combine them. The default is their sum.
   *
   * @example
   * const counts = Float64Array.of(97, 100); // right answers, and all answers
   * await group.allReduce(counts);
   */
  allReduce(data: Data, options?: ReduceOptions): Promise<void> {
    return start(this.#native, () => this.#operations.allReduce(data, options));
  }

  /** As {@link allReduce}, but blocks until it is done. */
  allReduceSync(data: Data, options?: ReduceOptions): void {
    runNow(this.#native, this.#operations.allReduce(data, options));
  }

  /**
   * Combines all ranks' `data`, element by element, and gives one rank the result.
   *
   * @param data This rank's values. On `dst` the result replaces them, and on the other ranks they stay.
   * @param dst The rank that gets the result.
   * @param options How to combine them. The default is their sum.
   *
   * @example
   * await group.reduce(x, 0, { op: "max" });
   */
  reduce(data: Data, dst: number, options?: ReduceOptions): Promise<void> {
    return start(this.#native, () => this.#operations.reduce(data, dst, options));
  }

  /** As {@link reduce}, but blocks until it is done. */
  reduceSync(data: Data, dst: number, options?: ReduceOptions): void {
    runNow(this.#native, this.#operations.reduce(data, dst, options));
  }

  /**
   * Combines all ranks' `input`, element by element, and gives each rank its share of the result.
   *
   * @param output Gets this rank's share.
   * @param input A share for each rank, in rank order.
   * @param options How to combine them. The default is their sum.
   *
   * @example
   * const share = torch.empty([4]);
   * await group.reduceScatter(share, torch.ones([4 * group.worldSize]));
   */
  reduceScatter(output: Data, input: Data, options?: ReduceOptions): Promise<void> {
    return start(this.#native, () => this.#operations.reduceScatter(output, input, options));
  }

  /** As {@link reduceScatter}, but blocks until it is done. */
  reduceScatterSync(output: Data, input: Data, options?: ReduceOptions): void {
    runNow(this.#native, this.#operations.reduceScatter(output, input, options));
  }

  /**
   * Copies one rank's `data` to all the others.
   *
   * @param data On `src`, what to send. On the other ranks, where to put it.
   * @param src The rank that sends.
   *
   * @example
   * await group.broadcast(x, 0);
   */
  broadcast(data: Data, src: number): Promise<void> {
    return start(this.#native, () => this.#operations.broadcast(data, src));
  }

  /** As {@link broadcast}, but blocks until it is done. */
  broadcastSync(data: Data, src: number): void {
    runNow(this.#native, this.#operations.broadcast(data, src));
  }

  /**
   * Gives every rank the `input` of all ranks.
   *
   * @param output Gets all the inputs, in rank order.
   * @param input This rank's values, as many as each other rank's.
   *
   * @example
   * const all = torch.empty([group.worldSize, 4]);
   * await group.allGather(all, torch.randn([4]));
   */
  allGather(output: Data, input: Data): Promise<void> {
    return start(this.#native, () => this.#operations.allGather(output, input));
  }

  /** As {@link allGather}, but blocks until it is done. */
  allGatherSync(output: Data, input: Data): void {
    runNow(this.#native, this.#operations.allGather(output, input));
  }

  /**
   * Gives one rank the `input` of all ranks.
   *
   * @param output On `dst`, gets all the inputs in rank order. The other ranks pass `null`.
   * @param input This rank's values, as many as each other rank's.
   * @param dst The rank that gets them.
   *
   * @example
   * const all = group.rank === 0 ? torch.empty([group.worldSize, 4]) : null;
   * await group.gather(all, torch.randn([4]), 0);
   */
  gather(output: Data | null | undefined, input: Data, dst: number): Promise<void> {
    return start(this.#native, () => this.#operations.gather(output, input, dst));
  }

  /** As {@link gather}, but blocks until it is done. */
  gatherSync(output: Data | null | undefined, input: Data, dst: number): void {
    runNow(this.#native, this.#operations.gather(output, input, dst));
  }

  /**
   * Gives each rank its share of one rank's `input`.
   *
   * @param output Gets this rank's share.
   * @param input On `src`, a share for each rank, in rank order. The other ranks pass `null`.
   * @param src The rank that sends.
   *
   * @example
   * const share = torch.empty([4]);
   * await group.scatter(share, group.rank === 0 ? torch.randn([group.worldSize, 4]) : null, 0);
   */
  scatter(output: Data, input: Data | null | undefined, src: number): Promise<void> {
    return start(this.#native, () => this.#operations.scatter(output, input, src));
  }

  /** As {@link scatter}, but blocks until it is done. */
  scatterSync(output: Data, input: Data | null | undefined, src: number): void {
    runNow(this.#native, this.#operations.scatter(output, input, src));
  }

  /**
   * Has every rank send a share of its `input` to every rank.
   *
   * @param output Gets a share from each rank, in rank order.
   * @param input A share for each rank, in rank order.
   * @param options The sizes of the shares, if they are not equal.
   *
   * @example
   * const received = torch.empty([group.worldSize, 4]);
   * await group.allToAll(received, torch.randn([group.worldSize, 4]));
   */
  allToAll(output: Data, input: Data, options?: AllToAllOptions): Promise<void> {
    return start(this.#native, () => this.#operations.allToAll(output, input, options));
  }

  /** As {@link allToAll}, but blocks until it is done. */
  allToAllSync(output: Data, input: Data, options?: AllToAllOptions): void {
    runNow(this.#native, this.#operations.allToAll(output, input, options));
  }

  /** Waits until every rank has called it. */
  barrier(): Promise<void> {
    return start(this.#native, () => this.#operations.barrier());
  }

  /** As {@link barrier}, but blocks until it is done. */
  barrierSync(): void {
    runNow(this.#native, this.#operations.barrier());
  }

  /**
   * Waits until every rank has called it. If some do not come in time, the error names them.
   *
   * @param options How long to wait.
   *
   * @example
   * await group.monitoredBarrier({ timeoutMs: 60_000 });
   */
  monitoredBarrier(options?: MonitoredBarrierOptions): Promise<void> {
    return start(this.#native, () => this.#operations.monitoredBarrier(options));
  }

  /** As {@link monitoredBarrier}, but blocks until it is done. */
  monitoredBarrierSync(options?: MonitoredBarrierOptions): void {
    runNow(this.#native, this.#operations.monitoredBarrier(options));
  }

  /**
   * Sends a message to one rank, which calls `recv`. It does not wait for queued collectives, nor do they wait for
   * it.
   *
   * @param data What to send.
   * @param dst The rank that receives.
   * @param options The message's tag.
   *
   * @example
   * if (group.rank === 0) await group.send(x, 1);
   * if (group.rank === 1) await group.recv(x, 0);
   */
  send(data: Data, dst: number, options?: MessageOptions): Promise<void> {
    return start(this.#native, () => this.#operations.send(data, dst, options));
  }

  /** As {@link send}, but blocks until it is done. */
  sendSync(data: Data, dst: number, options?: MessageOptions): void {
    runNow(this.#native, this.#operations.send(data, dst, options));
  }

  /**
   * Receives the next message that `src` sends with this tag.
   *
   * @param data Where to put it. It must have the message's dtype and length.
   * @param src The rank that sends.
   * @param options The message's tag.
   */
  recv(data: Data, src: number, options?: MessageOptions): Promise<void> {
    return start(this.#native, () => this.#operations.recv(data, src, options));
  }

  /** As {@link recv}, but blocks until it is done. */
  recvSync(data: Data, src: number, options?: MessageOptions): void {
    runNow(this.#native, this.#operations.recv(data, src, options));
  }

  /**
   * Gives every rank a copy of each rank's `value`, in rank order. All ranks must be Node processes.
   *
   * @param value Plain data and tensors, of any size and shape. It may hold no functions.
   *
   * @example
   * const pids = await group.allGatherObject({ pid: process.pid });
   */
  allGatherObject<Value>(value: Value): Promise<Value[]> {
    return inBackground<Buffer[], Value[]>(
      (callback) => addon.startBlobExchange(this.#native, encode(value), null, callback),
      decodeAllLater,
    );
  }

  /** As {@link allGatherObject}, but blocks until it is done. */
  allGatherObjectSync<Value>(value: Value): Value[] {
    return decodeAll(addon.runBlobExchange(this.#native, encode(value), null));
  }

  /**
   * Gives every rank a copy of one rank's `value`. All ranks must be Node processes.
   *
   * @param value On `src`, plain data and tensors. On the other ranks it is not read.
   * @param src The rank that sends.
   *
   * @example
   * const { seed } = await group.broadcastObject({ seed: Date.now() }, 0);
   */
  broadcastObject<Value>(value: Value | undefined, src: number): Promise<Value> {
    return inBackground<Buffer[], Value>(
      (callback) => addon.startBlobExchange(this.#native, ...this.#broadcastArguments(value, src), callback),
      decodeOneLater,
    );
  }

  /** As {@link broadcastObject}, but blocks until it is done. */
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
