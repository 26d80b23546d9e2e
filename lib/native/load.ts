import { join } from "node:path";
import { addonName, currentLink, libtorchInUse, locateAddon } from "./layout.js";
import type { Variant } from "./libtorch.js";
import { checkPlatform } from "./platform.js";

let addon: unknown;

/** Loads the addon, and libtorch with it, on the first call. */
export function loadAddon(): unknown {
  if (addon !== undefined) return addon;
  checkPlatform();
  try {
    const module = { exports: {} };
    process.dlopen(module, locateAddon().path);
    return (addon = module.exports);
  } catch (cause) {
    const lines = [
      "The native addon of torch-distributor could not be loaded. Tried:",
      `  - ${join(currentLink, addonName)}: ${(cause as Error).message}`,
      advice(cause as Error),
    ];
    throw new Error(lines.join("\n"), { cause });
  }
}

/** Which build of libtorch the addon uses, or undefined if there is no usable addon. Loads nothing. */
export function addonVariant(): Variant | undefined {
  return libtorchInUse()?.variant;
}

function advice({ message }: Error): string {
  const setup = "`npx torch-distributor setup` to get libtorch and build the addon.";
  if (!/version `(GLIBCXX|CXXABI)_/.test(message)) return `Run ${setup}`;
  return (
    "This libtorch needs a newer libstdc++ than the one that Node has loaded. Name the newer libstdc++.so.6 " +
    `in LD_PRELOAD (conda keeps it in $CONDA_PREFIX/lib), or choose another libtorch and run ${setup}`
  );
}
