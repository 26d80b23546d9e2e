import { accessSync, constants, existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";

export type Variant = "cpu" | "cuda";

export interface Libtorch {
  /** The folder that holds include/ and lib/. */
  root: string;
  version: string;
  variant: Variant;
}

/** Where the version macros are now, and where older releases kept them. */
const versionHeaders = ["torch/headeronly/version.h", "torch/csrc/api/include/torch/version.h"];

/** A file is there, or may be, but this user lacks the permission to read it. */
export class Unreadable extends Error {}

/** `existsSync` says false of what it may not look at, which would send the user looking for a missing file. */
export function isPresent(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return true;
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") return false;
    if (code !== "EACCES" && code !== "EPERM") throw cause;
    throw new Unreadable(`this user has no permission to read ${path}, or a folder above it`, { cause });
  }
}

/** Tells which libtorch a folder holds, without loading it. The error says why it holds none. */
export function inspectLibtorch(root: string): Libtorch {
  if (!isPresent(root)) throw new Error("no such folder");
  if (!isPresent(join(root, "lib/libtorch_cpu.so"))) throw new Error("it has no lib/libtorch_cpu.so");
  const header = versionHeaders.map((name) => join(root, "include", name)).find(isPresent);
  const version = header && /#define TORCH_VERSION[\s\\]+"(\d+\.\d+\.\d+)/.exec(readFileSync(header, "utf8"));
  if (!version) throw new Error("it has no headers that tell its version under include/");
  const variant = isPresent(join(root, "lib/libtorch_cuda.so")) ? "cuda" : "cpu";
  return { root, version: version[1]!, variant };
}

/** Such as "2.13.0-cpu". libtorch's C++ ABI is not stable, so an addon serves just one such name. */
export function buildName({ version, variant }: Pick<Libtorch, "version" | "variant">): string {
  return `${version}-${variant}`;
}

/** The libstdc++ that this libtorch brings along, as conda's does. It may be newer than the one that Node loads. */
export function libstdcxxOf({ root }: Libtorch): string | undefined {
  const path = join(realpathSync(join(root, "lib/libtorch_cpu.so")), "../libstdc++.so.6");
  return existsSync(path) ? path : undefined;
}

/** The LD_PRELOAD that a Node with this environment is to start with, if this libtorch calls for one. */
export function preloadFor(libtorch: Libtorch, { LD_PRELOAD }: NodeJS.ProcessEnv): string | undefined {
  const libstdcxx = libstdcxxOf(libtorch);
  return libstdcxx && LD_PRELOAD ? `${LD_PRELOAD}:${libstdcxx}` : libstdcxx;
}
