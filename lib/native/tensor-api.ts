/** A tensor's index in the addon's table. */
export type Handle = number;

/** A C++ object that JavaScript owns and cannot look into. */
export interface Opaque<Kind extends string> {
  readonly opaque: Kind;
}

export interface ParameterSchema {
  name: string;
  /** As libtorch writes it: `Tensor`, `SymInt[]`, `ScalarType?`. */
  type: string;
  /** The 2 of `int[2]`, which lets one number stand for the list; otherwise 0. */
  length: number;
  hasDefault: boolean;
  keywordOnly: boolean;
  written: boolean;
}

export interface ResultSchema {
  name: string;
  type: string;
  /** The index of the parameter that is handed back as this result, or -1. */
  parameter: number;
}

export interface OperatorSchema {
  id: number;
  overload: string;
  text: string;
  parameters: ParameterSchema[];
  results: ResultSchema[];
}

/** native/tensor/ */
export interface TensorApi {
  tensorFromBytes(bytes: Uint8Array, dtype: number, shape: readonly number[]): Handle;
  copyTensorBytes(tensor: Handle, into: Uint8Array): void;
  shapeOf(tensor: Handle): number[];
  dtypeOf(tensor: Handle): number;
  deviceOf(tensor: Handle): string;
  requiresGrad(tensor: Handle): boolean;
  isLeaf(tensor: Handle): boolean;
  setRequiresGrad(tensor: Handle, requiresGrad: boolean): void;
  setData(tensor: Handle, data: Handle): void;
  gradOf(tensor: Handle): Handle | null;
  setGrad(tensor: Handle, grad: Handle | null): void;
  backward(tensor: Handle, gradient: Handle | null, retainGraph: boolean, createGraph: boolean): void;

  /** Ties the tensor's life to `owner`'s, and returns the bytes that libtorch now holds. */
  watchTensor(tensor: Handle, owner: object): number;
  releaseTensor(tensor: Handle): void;
  /** Frees the tensors whose owners have been collected, and returns the bytes still held. */
  sweepTensors(full: boolean): number;

  operatorNames(): string[];
  operatorSchemas(name: string): OperatorSchema[];
  readonly callOperator: (id: number, ...args: unknown[]) => unknown;

  readonly torchVersion: string;
  isGradEnabled(): boolean;
  setGradEnabled(enabled: boolean): void;
  getNumThreads(): number;
  setNumThreads(count: number): void;
  manualSeed(seed: bigint): void;
  cudaDeviceCount(): number;
  createGenerator(): Opaque<"generator">;
  seedGenerator(generator: Opaque<"generator">, seed: bigint): void;
}
