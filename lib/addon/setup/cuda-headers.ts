import { existsSync, readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";

/** One header of each CUDA package that libtorch's headers include. */
const neededHeaders = [
  "cuda_runtime_api.h",
  "crt/host_defines.h",
  "cublas_v2.h",
  "cusolverDn.h",
  "cusparse.h",
  "nccl.h",
];

/**
 * Where the CUDA headers are for the libtorch at `root`. NVIDIA's wheels beside it come first, since
 * libtorch was built against those; an installed toolkit only fills their gaps.
 */
export function cudaIncludeFolders(root: string): string[] {
  const nvidia = join(realpathSync(root), "../nvidia");
  const wheels = existsSync(nvidia) ? readdirSync(nvidia).map((name) => join(nvidia, name, "include")) : [];
  const toolkit = join(process.env.CUDA_HOME || "/usr/local/cuda", "include");
  const folders = missingFrom(wheels).length === 0 ? wheels : [...wheels, toolkit];
  // The compiler looks in /usr/include by itself, and naming it would upset its order.
  const missing = missingFrom([...folders, "/usr/include"]);
  if (missing.length > 0) {
    throw new Error(`it is a CUDA build, and neither ${nvidia} nor ${toolkit} has ${missing.join(", ")}`);
  }
  return folders.flatMap((folder) => [folder, join(folder, "cccl")]).filter((folder) => existsSync(folder));
}

function missingFrom(folders: string[]): string[] {
  return neededHeaders.filter((header) => !folders.some((folder) => existsSync(join(folder, header))));
}
