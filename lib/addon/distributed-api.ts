import type { Handle, Opaque } from "./tensor-api.js";

// native/distributed/operation.hpp lists these two in the same order.
export enum Kind {
  AllReduce,
  Reduce,
  ReduceScatter,
  Broadcast,
  AllGather,
  Gather,
  Scatter,
  AllToAll,
  Barrier,
  MonitoredBarrier,
  Send,
  Recv,
}
export const reduceOps = ["sum", "avg", "product", "min", "max", "band", "bor", "bxor"] as const;

export type NativeStore = Opaque<"store">;
export type NativeTransport = Opaque<"transport">;
export type NativeHandshake = Opaque<"handshake">;
export type NativeGroup = Opaque<"group">;
export type QueuedCollective = Opaque<"collective">;
export type NativeAverager = Opaque<"averager">;

/** The last argument of what runs on a thread of the addon. `inBackground` turns it into a promise. */
export type Callback<Result> = (error: Error | null, result: Result) => void;

export interface Membership {
  /** This process's index in `ranks`. */
  rank: number;
  ranks: readonly number[];
}

/** All ranks get a transport over shared memory, or none does. */
export interface HandshakeOutcome {
  transport: NativeTransport | null;
  /** Why some rank cannot have one. */
  shmError?: string;
}

export interface GroupParts {
  /** Carries the data. Beside `gloo` it carries only the checks that the ranks agree, unless there are `hosts`. */
  shm: NativeTransport | null;
  gloo: NativeTransport | null;
  /** The group's ranks on each host, if it is hierarchical. `shm` then has only this host's. */
  hosts: number[][] | null;
  rail: NativeTransport | null;
  nccl: NativeTransport | null;
  checked: boolean;
  timeoutMs: number;
  /** The group writes what it is doing here, until it is closed. */
  progress: Int32Array;
}

export type Operand = Handle | NodeJS.TypedArray | undefined;

export interface OperationExtras {
  tag?: number;
  timeoutMs?: number;
  inputSplits?: readonly number[];
  outputSplits?: readonly number[];
}

/** `code` is `kind | op << 8`, and `peer` is a rank of the group. */
type CollectiveArguments = [
  group: NativeGroup,
  code: number,
  peer: number,
  output: Operand,
  input: Operand,
  extras: OperationExtras | undefined,
];

export interface AveragerOptions {
  bucketBytes: number;
  findUnusedParameters: boolean;
  gradientAsBucketView: boolean;
}

/** native/napi/distributed/ */
export interface DistributedApi {
  /** Runs now the callbacks that would otherwise wait for the event loop. */
  runFinishedCallbacks(): void;

  listen(address: string, port: number): { descriptor: number; port: number };
  /** Serves on `descriptor` if there is one, and then calls back once `users` processes have connected. */
  openTcpStore(
    host: string,
    port: number,
    timeoutMs: number,
    descriptor: number | null,
    users: number,
    callback: Callback<NativeStore>,
  ): void;
  openFileStore(path: string, users: number, callback: Callback<NativeStore>): void;
  openHashStore(): NativeStore;
  readonly closeStore: (store: NativeStore, callback: Callback<void>) => void;
  readonly storeSet: (store: NativeStore, key: string, value: Uint8Array, callback: Callback<void>) => void;
  readonly storeGet: (store: NativeStore, key: string, callback: Callback<Buffer>) => void;
  readonly storeAdd: (store: NativeStore, key: string, amount: number, callback: Callback<number>) => void;
  readonly storeCompareSet: (
    store: NativeStore,
    key: string,
    expected: Uint8Array,
    desired: Uint8Array,
    callback: Callback<Buffer>,
  ) => void;
  readonly storeCheck: (store: NativeStore, keys: string[], callback: Callback<boolean>) => void;
  readonly storeDeleteKey: (store: NativeStore, key: string, callback: Callback<boolean>) => void;
  readonly storeNumKeys: (store: NativeStore, callback: Callback<number>) => void;

  startHandshake(
    members: Membership,
    settings: string,
    wantsSharedMemory: boolean,
    timeoutMs: number,
  ): NativeHandshake;
  /** Gives undefined while a member has yet to come. */
  advanceHandshake(
    handshake: NativeHandshake,
    store: NativeStore,
    prefix: string,
    callback: Callback<HandshakeOutcome | undefined>,
  ): void;
  /** Frees the shared memory of a handshake that had no outcome. */
  endHandshake(handshake: NativeHandshake): void;
  openGloo(
    members: Membership,
    store: NativeStore,
    prefix: string,
    timeoutMs: number,
    address: string,
    callback: Callback<NativeTransport>,
  ): void;
  openNccl(members: Membership, store: NativeStore, prefix: string, timeoutMs: number): NativeTransport;
  gpuUuid(device: number): Buffer;
  discardTransport(transport: NativeTransport | null): void;
  createGroup(parts: GroupParts): NativeGroup;
  /** Throws if one of these ranks of the group is known to be gone. */
  checkPresent(group: NativeGroup, ranks: readonly number[]): void;
  closeGroup(group: NativeGroup, callback: Callback<void>): void;

  runCollective(...args: CollectiveArguments): void;
  /** Gives false, and never calls back, if the collective is already done. */
  startCollective(...args: [...CollectiveArguments, callback: Callback<void>]): boolean;
  /** Starts a collective of tensors, for a caller that cannot let the event loop turn. */
  queueCollective(...args: CollectiveArguments): QueuedCollective;
  waitForCollective(queued: QueuedCollective): void;
  /** Gives the bytes of `root`, or with no root of every rank. */
  runBlobExchange(group: NativeGroup, bytes: Uint8Array, root: number | null): Buffer[];
  startBlobExchange(
    group: NativeGroup,
    bytes: Uint8Array,
    root: number | null,
    callback: Callback<Buffer[]>,
  ): void;

  createAverager(
    group: NativeGroup,
    parameters: Handle[],
    names: string[],
    options: AveragerOptions,
  ): NativeAverager;
  stopAverager(averager: NativeAverager): void;
  beginForward(averager: NativeAverager, willAverage: boolean): void;
  shadowBackward(averager: NativeAverager): void;
  /** Gives the tensors to use in place of `outputs`, or none. */
  endForward(averager: NativeAverager, outputs: Handle[], willAverage: boolean): Handle[];
  /**
   * Looks at the averagers that would average a backward pass from `root` that bypasses their forward passes. Stops
   * those whose wrappers have been freed, and gives whether any is left.
   */
  stopDroppedAveragers(root: Handle): boolean;
  broadcastTensors(group: NativeGroup, tensors: Handle[]): void;
}
