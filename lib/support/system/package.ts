// Where this package's files are. Other modules ask here and never look at `import.meta`, which a bundler changes.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { unpacked } from "./asar.js";

export const packageName = "torch-distributor";

function findRoot(): string {
  // A CommonJS bundle has no import.meta.
  const file = import.meta.url ? fileURLToPath(import.meta.url) : __filename;
  if (file.endsWith(join("dist", "support", "system", "package.js"))) return resolve(file, "../../../..");
  try {
    return dirname(createRequire(file).resolve(`${packageName}/package.json`));
  } catch (cause) {
    throw new Error(
      `${packageName} was bundled into ${file}, but a job's processes run from its own files. ` +
        "Ship it in a node_modules folder beside the bundle, or above it.",
      { cause },
    );
  }
}

/** The package as this process's modules name it, which may be inside an asar archive. */
export const loadedRoot = findRoot();
/** The package as any program can open it. */
export const packageRoot = unpacked(loadedRoot);
/** Finds our dependencies, which a bundle or the user's project may not see. */
export const ownRequire = createRequire(join(packageRoot, "package.json"));

export function readManifest(): { version: string; description: string; peerDependencies: object } {
  return JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8"));
}
