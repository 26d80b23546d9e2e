import type { DistributedApi } from "./distributed-api.js";
import { loadAddon } from "./load.js";
import type { TensorApi } from "./tensor-api.js";
import type { WorkerApi } from "./worker-api.js";

/** The only typed view of the addon. Importing this module loads libtorch. */
export const addon = loadAddon() as TensorApi & DistributedApi & WorkerApi;
