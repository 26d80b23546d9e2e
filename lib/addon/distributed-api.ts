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
export type NativeGroup = Opaque<"group">;
export type NativeReducer = Opaque<"reducer">;

export interface Membership {
  /** This process's index in `ranks`. */
  rank: number;
  ranks: readonly number[];
}

export interface GroupParts {
  /** Carries the data, or beside `gloo` only the checks. */
  shm: NativeTransport | null;
  gloo: NativeTransport | null;
  nccl: NativeTransport | null;
  checked: boolean;
  timeoutMs: number;
}

export type Operand = Handle | NodeJS.TypedArray | undefined;

export interface CallExtras {
  tag?: number;
  timeoutMs?: number;
  inputSplits?: readonly number[];
  outputSplits?: readonly number[];
}

/** `code` is `kind | op << 8`, and `peer` is a rank of the group. */
type Collective<Returned> = (
  group: NativeGroup,
  code: number,
  peer: number,
  output: Operand,
  input: Operand,
  extras: CallExtras | undefined,
) => Returned;

export interface ReducerOptions {
  bucketBytes: number;
  findUnusedParameters: boolean;
  gradientAsBucketView: boolean;
}

/** native/napi/distributed/ */
export interface DistributedApi {
  listen(address: string, port: number): { descriptor: number; port: number };
  /** Serves on `descriptor` if there is one, and then resolves once `users` processes have connected. */
  openTcpStore(
    host: string,
    port: number,
    timeoutMs: number,
    descriptor: number | null,
    users: number,
  ): Promise<NativeStore>;
  openFileStore(path: string, users: number): Promise<NativeStore>;
  openHashStore(): Promise<NativeStore>;
  closeStore(store: NativeStore): Promise<void>;
  storeSet(store: NativeStore, key: string, value: Uint8Array): Promise<unknown>;
  storeGet(store: NativeStore, key: string): Promise<Buffer>;
  storeAdd(store: NativeStore, key: string, amount: number): Promise<number>;
  storeCompareSet(
    store: NativeStore,
    key: string,
    expected: Uint8Array,
    desired: Uint8Array,
  ): Promise<Buffer>;
  storeCheck(store: NativeStore, keys: string[]): Promise<boolean>;
  storeDeleteKey(store: NativeStore, key: string): Promise<boolean>;
  storeNumKeys(store: NativeStore): Promise<number>;

  /** An empty `address` makes a new segment. */
  openSharedMemory(members: Membership, address: string): { transport: NativeTransport; address: string };
  openGloo(
    members: Membership,
    store: NativeStore,
    prefix: string,
    timeoutMs: number,
    address: string,
  ): Promise<NativeTransport>;
  openNccl(
    members: Membership,
    store: NativeStore,
    prefix: string,
    timeoutMs: number,
    device: number,
  ): NativeTransport;
  discardTransport(transport: NativeTransport | null): void;
  createGroup(parts: GroupParts): NativeGroup;
  /** Throws if one of these ranks of the group is known to be gone. */
  checkPresent(group: NativeGroup, ranks: readonly number[]): void;
  closeGroup(group: NativeGroup): Promise<void>;

  readonly runCollective: Collective<void>;
  /** Gives undefined if the collective is already done. */
  readonly startCollective: Collective<Promise<void> | undefined>;
  /** Gives the bytes of `root`, or with no root of every rank. */
  runBlobExchange(group: NativeGroup, bytes: Uint8Array, root: number | null): Buffer[];
  startBlobExchange(group: NativeGroup, bytes: Uint8Array, root: number | null): Promise<Buffer[]>;

  createReducer(group: NativeGroup, parameters: Handle[], options: ReducerOptions): NativeReducer;
  prepareForForward(reducer: NativeReducer, willReduce: boolean): void;
  prepareForBackward(reducer: NativeReducer, outputs: Handle[]): Handle[];
  broadcastTensors(group: NativeGroup, tensors: Handle[]): void;
}
