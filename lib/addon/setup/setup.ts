import type { Libtorch, Variant } from "../libtorch.js";
import { checkPlatform } from "../platform.js";
import { buildAddon, type BuildOptions, selectAddon } from "./build.js";
import { findLibtorch } from "./find.js";
import { copyIntoProject } from "./in-project.js";

export interface SetupOptions extends BuildOptions {
  /** Keep a copy of libtorch beside the addon. Later set-ups go on using that copy. */
  inProject?: boolean;
}

/** Gets libtorch and an addon for it. Quick and silent when both are done already. */
export async function setup(variant?: Variant, options: SetupOptions = {}): Promise<Libtorch> {
  checkPlatform();
  const found = await findLibtorch(variant);
  const libtorch = options.inProject ? await copyIntoProject(found) : found;
  await buildAddon(libtorch, options);
  selectAddon(libtorch);
  return libtorch;
}
