// Under `fastPython`, Python loads the same file that Node does, if it was built for that Python's PyTorch.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { addonName, buildRoot, stampName } from "../layout.js";
import { buildName, inspectLibtorch, type Libtorch } from "../libtorch.js";
import { gapToSupported, supportedVersions } from "./pins.js";
import { fingerprintOf, readyMadeAddons } from "./ready-made.js";

/** The libtorch in a Python's torch folder. We use only its CPU libraries, so a CUDA build counts as a CPU one. */
export function pythonsLibtorch(root: string): Libtorch {
  try {
    const libtorch = inspectLibtorch(root);
    if (gapToSupported(libtorch) <= 1) return { ...libtorch, variant: "cpu" };
    throw new Error(`it is ${libtorch.version}`);
  } catch (cause) {
    throw new Error(
      `fastPython cannot use the PyTorch in ${root}: ${(cause as Error).message}. ` +
        `Install PyTorch ${supportedVersions.join(" or ")}, or run without fastPython.`,
      { cause },
    );
  }
}

/** Apart from Node's, which may be for another build of the same version. */
export const pythonBuildFolder = (libtorch: Libtorch): string =>
  join(buildRoot, `python-${libtorch.version}`);

export function addonsForPython(libtorch: Libtorch): string[] {
  const fingerprint = fingerprintOf(libtorch);
  const built = [pythonBuildFolder(libtorch), join(buildRoot, buildName(libtorch))].filter((folder) => {
    const stamp = join(folder, stampName);
    return existsSync(stamp) && readFileSync(stamp, "utf8").startsWith(`${fingerprint}\n`);
  });
  return [...built.map((folder) => join(folder, addonName)), ...readyMadeAddons(fingerprint)];
}
