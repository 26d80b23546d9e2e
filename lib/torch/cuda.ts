import { addon } from "../addon/addon.js";
import { checkInteger } from "../support/validation/arguments.js";
import type { Device } from "./dtype.js";
import { restoreState, stateOf } from "./random.js";
import type { Tensor } from "./tensor.js";

/** The GPUs that this process can use: 0 on a CPU build of libtorch. */
export function deviceCount(): number {
  return addon.cudaDeviceCount();
}

export function isAvailable(): boolean {
  return deviceCount() > 0;
}

export function currentDevice(): number {
  if (!isAvailable()) throw new Error("No GPU is available. Check torch.cuda.isAvailable() first.");
  return addon.cudaDevice();
}

function indexOf(device: number | Device): number {
  const current = currentDevice();
  const named = /^cuda:(\d+)$/.exec(String(device));
  const index = device === "cuda" ? current : named ? Number(named[1]) : device;
  checkInteger("the GPU's index", index, 0, deviceCount() - 1);
  return index;
}

/** Chooses the GPU that "cuda" means. */
export function setDevice(device: number | Device): void {
  addon.setCudaDevice(indexOf(device));
}

/** Blocks until the GPU has done all that it was asked to. */
export function synchronize(device: number | Device = "cuda"): void {
  addon.synchronizeCuda(indexOf(device));
}

export function getRngState(device: number | Device = "cuda"): Tensor {
  return stateOf(addon.defaultGenerator(`cuda:${indexOf(device)}`));
}

export function setRngState(state: Tensor, device: number | Device = "cuda"): void {
  restoreState(addon.defaultGenerator(`cuda:${indexOf(device)}`), state);
}
