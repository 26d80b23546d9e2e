import type { Libtorch, Variant } from "../libtorch.js";
import { checkPlatform } from "../platform.js";
import { buildAddon, selectAddon } from "./build.js";
import { checkBuildTools } from "./compile.js";
import { findLibtorch } from "./find.js";

/** Gets libtorch and builds the addon against it. Quick and silent when both are done already. */
export async function setup(variant?: Variant): Promise<Libtorch> {
  checkPlatform();
  checkBuildTools();
  const libtorch = await findLibtorch(variant);
  await buildAddon(libtorch);
  selectAddon(libtorch);
  return libtorch;
}
