// Addons that need no compiling: the package's prebuilt one, and those that any project of this user's has had.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../support/system/package.js";
import { buildName, type Libtorch } from "../libtorch.js";
import { cachePath } from "./cache.js";
import { recipeFor } from "./recipe.js";

const platform = `${process.platform}-${process.arch}`;
export const prebuildFolder = join(packageRoot, "prebuilds", platform);

/** The options that libtorch was compiled with. Some of them, such as glog, change its ABI. */
const optionsHeader = "include/torch/headeronly/macros/cmake_macros.h";

/** Such as "2.13.0-cpu-3f9c0a61b2d47e85". Addons of one fingerprint are interchangeable, wherever each was compiled. */
export function fingerprintOf(libtorch: Libtorch): string {
  const { compileFlags, linkFlags, rpath } = recipeFor(libtorch);
  const flags = [...compileFlags, ...linkFlags].filter((flag) => !flag.includes("/") && flag !== "-Werror");
  const hash = createHash("sha256").update(JSON.stringify([flags, rpath]));

  const sources = readdirSync(join(packageRoot, "native"), { recursive: true, encoding: "utf8" })
    .filter((name) => /\.(cpp|hpp|h)$/.test(name))
    .toSorted();
  for (const name of sources)
    hash.update(`\0${name}\0`).update(readFileSync(join(packageRoot, "native", name)));
  const options = join(libtorch.root, optionsHeader);
  if (existsSync(options)) hash.update(readFileSync(options));
  return `${buildName(libtorch)}-${hash.digest("hex").slice(0, 16)}`;
}

export const prebuiltAddon = (fingerprint: string): string => join(prebuildFolder, `${fingerprint}.node`);

export const cachedAddon = (fingerprint: string): string =>
  cachePath("addons", platform, `${fingerprint}.node`);

export function readyMadeAddons(fingerprint: string): string[] {
  return [prebuiltAddon(fingerprint), cachedAddon(fingerprint)].filter((path) => existsSync(path));
}
