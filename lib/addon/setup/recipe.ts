// The one list of sources and flags: CMakeLists.txt and binding.gyp both take theirs from here.
import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { ownRequire, packageRoot } from "../../support/system/package.js";
import { libtorchLinkName } from "../layout.js";
import type { Libtorch } from "../libtorch.js";
import { cudaIncludeFolders } from "./cuda-headers.js";

export interface Recipe {
  /** Relative to the package. */
  sources: string[];
  compileFlags: string[];
  linkFlags: string[];
  /** Apart from the flags, since each build tool has its own way to escape the dollar sign. */
  rpath: string;
}

const defines = [
  "NDEBUG",
  "NAPI_VERSION=9",
  // Python loads the same file for `fastPython`. It has no Node-API, and never runs the code that calls it.
  "NAPI_EXTERN=__attribute__((weak))",
  "NAPI_CPP_EXCEPTIONS",
  "NODE_ADDON_API_CPP_EXCEPTIONS_ALL",
  "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS",
  "USE_C10D_GLOO",
  "USE_DISTRIBUTED",
];
const cudaDefines = ["TD_WITH_CUDA", "USE_C10D_NCCL"];
const libraries = ["torch_cpu", "c10"];
const cudaLibraries = ["torch_cuda", "c10_cuda"];

export function recipeFor(libtorch: Libtorch): Recipe {
  const sources = readdirSync(join(packageRoot, "native"), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".cpp"))
    .map((name) => join("native", name))
    .toSorted();
  const rpath = `$ORIGIN/${libtorchLinkName}/lib`;
  return { sources, compileFlags: compileFlags(libtorch), linkFlags: linkFlags(libtorch), rpath };
}

function compileFlags({ root, variant }: Libtorch): string[] {
  const systemIncludes = [
    join(root, "include"),
    join(root, "include/torch/csrc/api/include"),
    join(folderOf("node-api-headers"), "include"),
    folderOf("node-addon-api"),
    ...(variant === "cuda" ? cudaIncludeFolders(root) : []),
  ];
  return [
    "-std=c++20",
    "-O3",
    "-fexceptions",
    "-frtti",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    ...(process.env.TORCH_DISTRIBUTOR_WERROR ? ["-Werror"] : []),
    // libtorch's checks embed __FILE__, and the addon must hold no path of the machine that built it.
    `-ffile-prefix-map=${packageRoot}/=`,
    `-ffile-prefix-map=${root}=libtorch`,
    ...[...defines, ...(variant === "cuda" ? cudaDefines : [])].map((name) => `-D${name}`),
    `-I${join(packageRoot, "native")}`,
    `-I${join(packageRoot, "native/stubs")}`,
    ...systemIncludes.map((folder) => `-isystem${folder}`),
  ];
}

function linkFlags({ root, variant }: Libtorch): string[] {
  return [
    // libtorch's threads and allocator hooks point into the addon, so it must outlive a worker thread.
    "-Wl,-z,nodelete",
    // A missing symbol is then an error at load. Bound lazily, it would end the process at the first call.
    "-Wl,-z,now",
    `-L${join(root, "lib")}`,
    // Loading a library registers its kernels, so it is needed even when no symbol of it is named.
    "-Wl,--no-as-needed",
    ...[...(variant === "cuda" ? cudaLibraries : []), ...libraries].map((name) => `-l${name}`),
    "-Wl,--as-needed",
    "-pthread",
    "-lrt",
  ];
}

function folderOf(packageName: string): string {
  return dirname(ownRequire.resolve(`${packageName}/package.json`));
}
