// Where set-up leaves the addon, and so where the loader looks:
//
//   build/current -> 2.13.0-cpu
//   build/2.13.0-cpu/torch_distributor.node    finds libtorch by its rpath, $ORIGIN/libtorch/lib
//   build/2.13.0-cpu/libtorch -> the folder that holds include/ and lib/
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const packageRoot = fileURLToPath(new URL("../..", import.meta.url)).replace(/[\\/]$/, "");
export const buildRoot = join(packageRoot, "build");
export const currentLink = join(buildRoot, "current");
export const addonName = "torch_distributor.node";
export const libtorchLinkName = "libtorch";
