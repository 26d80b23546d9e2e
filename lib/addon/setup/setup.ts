import type { Libtorch, Variant } from "../libtorch.js";
import { checkPlatform } from "../platform.js";
import { buildAddon, type BuildOptions, selectAddon } from "./build.js";
import { findLibtorch } from "./find.js";

/** Gets libtorch and an addon for it. Quick and silent when both are done already. */
export async function setup(variant?: Variant, options?: BuildOptions): Promise<Libtorch> {
  checkPlatform();
  const libtorch = await findLibtorch(variant);
  await buildAddon(libtorch, options);
  selectAddon(libtorch);
  return libtorch;
}
