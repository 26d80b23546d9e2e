import { addon } from "../native/addon.js";

/** The GPUs that this process can use: 0 on a CPU build of libtorch. */
export function deviceCount(): number {
  return addon.cudaDeviceCount();
}

export function isAvailable(): boolean {
  return deviceCount() > 0;
}
