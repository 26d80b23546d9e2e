// Where set-up leaves the addon, and so where the loader looks:
//
//   build/current -> 2.13.0-cpu
//   build/2.13.0-cpu/torch_distributor.node    finds libtorch by its rpath, $ORIGIN/libtorch/lib
//   build/2.13.0-cpu/libtorch -> the folder that holds include/ and lib/
//   build/libtorch/2.13.0-cpu/torch            that folder, after `setup --in-project`; the link is then relative
import { readlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { packageRoot } from "../support/system/package.js";
import { buildName, inspectLibtorch, isPresent, type Libtorch, Unreadable } from "./libtorch.js";

export const buildRoot = resolve(process.env.TORCH_DISTRIBUTOR_BUILD_DIR || join(packageRoot, "build"));
export const currentLink = join(buildRoot, "current");
export const addonName = "torch_distributor.node";
/** Its first line is the fingerprint of the addon beside it. */
export const stampName = "stamp";
export const libtorchLinkName = "libtorch";
export const projectLibtorchFolder = join(buildRoot, "libtorch");

export const isInProject = ({ root }: Libtorch): boolean => root.startsWith(`${projectLibtorchFolder}/`);

/** The addon's link to its libtorch leads nowhere. */
export class LibtorchGone extends Error {}

/** The addon in use and the libtorch behind it. The error says why there is no usable one. */
export function locateAddon(): { path: string; libtorch: Libtorch } {
  if (!isPresent(join(currentLink, addonName))) throw new Error("it has not been built");
  const builtFor = readlinkSync(currentLink);
  const folder = join(buildRoot, builtFor);
  const root = resolve(folder, readlinkSync(join(folder, libtorchLinkName)));
  let libtorch: Libtorch;
  try {
    libtorch = inspectLibtorch(root);
  } catch (cause) {
    if (cause instanceof Unreadable) throw cause;
    throw new LibtorchGone(`its libtorch is gone from ${root} (${(cause as Error).message})`, { cause });
  }
  // An upgrade in place, as pip makes, could otherwise load and then crash.
  if (buildName(libtorch) !== builtFor) {
    throw new Error(`it was built for libtorch ${builtFor}, but ${root} now holds ${buildName(libtorch)}`);
  }
  return { path: join(folder, addonName), libtorch };
}

export function libtorchInUse(): Libtorch | undefined {
  try {
    return locateAddon().libtorch;
  } catch {
    return undefined;
  }
}
