import { join } from "node:path";
import { addonName, currentLink, LibtorchGone, libtorchInUse, locateAddon } from "./layout.js";
import { libstdcxxOf, Unreadable } from "./libtorch.js";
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

function advice(error: Error): string {
  if (error instanceof Unreadable) {
    return (
      "If another user installed the package, as root does in a Docker build, libtorch is in that user's cache. Give " +
      "this user read access, or have that user run `npx torch-distributor setup --in-project`."
    );
  }
  const setup = "Run `npx torch-distributor setup` to get libtorch and the addon.";
  if (error instanceof LibtorchGone) {
    return `${setup} If this node_modules is a copy, as in a Docker image, run it with --in-project before copying.`;
  }
  if (!/version `(GLIBCXX|CXXABI)_/.test(error.message)) {
    return `${setup} Installing the package does that only where install scripts run, which they do not under npm 12 or pnpm.`;
  }
  const libtorch = libtorchInUse();
  const libstdcxx = libtorch && libstdcxxOf(libtorch);
  const need = "This libtorch needs a newer libstdc++ than the one that Node has loaded.";
  return libstdcxx
    ? `${need} Start Node with LD_PRELOAD=${libstdcxx}, as our launcher does for its ranks.`
    : `${need} Name a newer libstdc++.so.6 in LD_PRELOAD, or choose another libtorch. ${setup}`;
}
