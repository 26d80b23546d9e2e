import type { Handle, Opaque } from "./tensor-api.js";

/** native/napi/tensor/workers.cpp */
export interface WorkerApi {
  /** Keeps the tensor for other threads until `unshareTensors(message)`, and returns its index in that message. */
  shareTensor(message: string, tensor: Handle): number;
  sharedTensor(message: string, index: number): Handle;
  unshareTensors(message: string): void;
  /** `choose` is asked before each random draw on this thread that names no generator. `undefined` is the global one. */
  chooseGenerators(choose: (() => Opaque<"generator"> | undefined) | null): void;
  computeOnThisThreadOnly(): void;
}
