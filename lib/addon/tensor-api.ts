/** A tensor's index in the addon's table. */
export type Handle = number;

/** A C++ object that JavaScript owns and cannot look into. Call `makeRoomForObject` before making one. */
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

/** An integer, a new axis, a 0-d mask, the ellipsis, a tensor or a slice. */
export type NativeIndex =
  | number
  | null
  | boolean
  | "..."
  | [tensor: Handle]
  | [start: number | null, stop: number | null, step: number | null];

/** A value on its way to or from TorchScript. Tuples go in as arrays, and come out as `items`. */
export type ScriptValue =
  | undefined
  | null
  | boolean
  | number
  | bigint
  | string
  | ScriptValue[]
  | { tensor: Handle | null }
  | { items: ScriptValue[]; names: string[] }
  | { entries: ScriptValue[][]; keyType?: string };

export interface ScriptModuleDescription {
  native: Opaque<"script">;
  training: boolean;
  /** Tied tensors have the same `identity`. */
  members: ({ name: string } & (
    | { module: ScriptModuleDescription }
    | { parameter: Handle; identity: string }
    | { buffer: Handle; identity: string }
  ))[];
  methods: { name: string; parameters: string[] }[];
}

export interface RecordedPass {
  outputs: Handle[];
  saved: (Handle | null)[];
  dirty: Handle[];
  nonDifferentiable: Handle[];
  materializesGrads: boolean;
}

/** native/napi/tensor/ */
export interface TensorApi {
  tensorFromBytes(bytes: Uint8Array, dtype: number, shape: readonly number[]): Handle;
  copyTensorBytes(tensor: Handle, into: Uint8Array): void;
  writeTensorBytes(tensor: Handle, byteOffset: number, bytes: Uint8Array): void;
  /** A uint8 tensor over a range of an open file. Writes to it reach the file only if `shared`. */
  mapFile(descriptor: number, position: number, bytes: number, shared: boolean): Handle;
  /** The same for the views of one storage, while any of them lives. Negative for a sparse tensor, which has none. */
  storageIdOf(tensor: Handle): number;
  shapeOf(tensor: Handle): number[];
  dtypeOf(tensor: Handle): number;
  deviceOf(tensor: Handle): string;
  getItem(tensor: Handle, indices: NativeIndex[]): Handle;
  setItem(tensor: Handle, indices: NativeIndex[], value: Handle): void;

  requiresGrad(tensor: Handle): boolean;
  isLeaf(tensor: Handle): boolean;
  setRequiresGrad(tensor: Handle, requiresGrad: boolean): void;
  detach(tensor: Handle): Handle;
  setData(tensor: Handle, data: Handle): void;
  gradOf(tensor: Handle): Handle | null;
  setGrad(tensor: Handle, grad: Handle | null): void;
  backward(tensor: Handle, gradient: Handle | null, retainGraph: boolean, createGraph: boolean): void;
  gradients(
    outputs: Handle[],
    inputs: Handle[],
    gradOutputs: (Handle | null)[],
    retainGraph: boolean,
    createGraph: boolean,
    allowUnused: boolean,
  ): (Handle | null)[];
  gradFnName(tensor: Handle): string | null;
  /** Counts the changes in place. */
  versionOf(tensor: Handle): number;

  /** The function through which autograd calls all others, each known by a number. */
  setCallbackDispatcher(dispatch: (callback: number, tensors: (Handle | null)[]) => void): void;
  /** The result of the callback that is running. One that gives none has failed. */
  answerCallback(tensors: (Handle | null)[], number?: number): void;
  /** The callbacks that no graph can call any more. */
  takeReleasedCallbacks(): number[];
  /** Gives the outputs, whose gradients `backward` will get, with the saved tensors after them. */
  recordFunction(backward: number, name: string, inputs: Handle[], pass: RecordedPass): Handle[];
  addGradientHook(callback: number, tensor: Handle): number;
  removeGradientHook(tensor: Handle, index: number): void;
  /** `callback` gets each tensor that autograd saves, and may answer with the number of one that makes it again. */
  setSavedTensorPacker(callback: number | null): void;

  /** Ties the tensor's life to `owner`'s, and returns the bytes that libtorch now holds. */
  watchTensor(tensor: Handle, owner: object): number;
  /** Another handle of the very same tensor. */
  copyHandle(tensor: Handle): Handle;
  /** Makes `handle` one of `tensor`. */
  repointHandle(handle: Handle, tensor: Handle): void;
  releaseTensor(tensor: Handle): void;
  /** The bytes that libtorch holds, with an estimate for each `Opaque`. */
  heldBytes(): number;
  /** Frees the tensors and `Opaque`s whose owners have been collected, and returns the bytes still held. */
  sweep(full: boolean): number;
  /** Hands the system the freed memory that is kept for later tensors. */
  trimMemory(): void;

  operatorNames(): string[];
  operatorSchemas(name: string): OperatorSchema[];
  /** A function that makes the call written in `buffer`. See lib/torch/dispatch/argument-buffer.ts. */
  operatorCaller(buffer: ArrayBuffer): (extras: unknown[] | undefined) => unknown;

  loadScriptModule(path: string, device: string | null): ScriptModuleDescription;
  /** `children` are the copies of its submodules, in order. */
  copyScriptModule(module: Opaque<"script">, children: Opaque<"script">[]): Opaque<"script">;
  setScriptTraining(module: Opaque<"script">, training: boolean): void;
  setScriptTensor(module: Opaque<"script">, name: string, tensor: Handle): void;
  /** Points `tensor` at whatever the module now holds under `name`. */
  followScriptTensor(module: Opaque<"script">, name: string, tensor: Handle): void;
  callScriptMethod(
    module: Opaque<"script">,
    name: string,
    args: ScriptValue[],
  ): ScriptValue | { mismatch: number; expected: string };

  readonly torchVersion: string;
  isGradEnabled(): boolean;
  setGradEnabled(enabled: boolean): void;
  getNumThreads(): number;
  setNumThreads(count: number): void;
  /** Throws if TORCH_DISTRIBUTOR_MATMUL is not a setting. */
  installKernels(): void;
  setMatmul(setting: string): void;
  /** The code of the dtype that autocast lowers to, or null if it is off. */
  getAutocast(deviceType: string): number | null;
  setAutocast(deviceType: string, dtype: number | null): void;

  cudaDeviceCount(): number;
  cudaDevice(): number;
  setCudaDevice(index: number): void;
  synchronizeCuda(index: number): void;

  manualSeed(seed: bigint): void;
  defaultGenerator(device: string): Opaque<"generator">;
  createGenerator(device: string): Opaque<"generator">;
  seedGenerator(generator: Opaque<"generator">, seed: bigint): void;
  generatorSeed(generator: Opaque<"generator">): bigint;
  generatorState(generator: Opaque<"generator">): Handle;
  setGeneratorState(generator: Opaque<"generator">, state: Handle): void;
}
