// The checks of what tensors need.
import { findGpus } from "../../support/system/hardware.js";
import { libtorchInUse, locateAddon } from "../../addon/layout.js";
import { type Libtorch, preloadFor } from "../../addon/libtorch.js";
import { platformProblem } from "../../addon/platform.js";
import { missingBuildTools } from "../../addon/setup/compile.js";
import { supportedVersions } from "../../addon/setup/pins.js";
import { loadFailure } from "../../addon/setup/trial-load.js";
import { readManifest } from "../../support/system/package.js";
import { type Finding, note, ok, problem } from "./finding.js";

const SETUP = "npx torch-distributor setup";

export function checkSystem(): Finding {
  const unsupported = platformProblem();
  if (unsupported) return problem("System", unsupported.reason, unsupported.fix);
  const { platform, arch, versions } = process;
  return ok(
    "System",
    `${platform} ${arch}, Node ${versions.node}, torch-distributor ${readManifest().version}`,
  );
}

export function checkLibtorch(): Finding {
  const libtorch = libtorchInUse();
  if (!libtorch) return problem("libtorch", "none is set up", `Run \`${SETUP}\`.`);
  const { version, variant, root } = libtorch;
  const detail = `${version} (${variant}) in ${root}`;
  if (supportedVersions.some((supported) => version.startsWith(`${supported}.`)))
    return ok("libtorch", detail);
  const fix = `If anything fails, name a libtorch ${supportedVersions.join(" or ")} in LIBTORCH and run \`${SETUP}\`.`;
  return note("libtorch", `${detail}, which is not a supported version`, fix);
}

export async function checkAddon(): Promise<Finding> {
  let addon: { path: string; libtorch: Libtorch };
  try {
    addon = locateAddon();
  } catch (error) {
    return problem("Addon", (error as Error).message, `Run \`${SETUP}\`.`);
  }
  const failure = await loadFailure(addon.path);
  if (!failure) return ok("Addon", addon.path);
  const preload = preloadFor(addon.libtorch, process.env);
  if (!preload || (await loadFailure(addon.path, preload))) {
    return problem("Addon", `it does not load: ${failure}`, `Run \`${SETUP} --from-source\`.`);
  }
  const fix = `Our launcher sees to that in its ranks. Elsewhere, run Node with LD_PRELOAD=${preload}`;
  return note("Addon", `${addon.path} loads only with its libtorch's libstdc++`, fix);
}

export function checkCompiler(): Finding {
  const missing = missingBuildTools();
  if (missing.length === 0) return ok("Build tools", "a C++ compiler, CMake, and make or Ninja");
  const fix = "Where no prebuilt addon fits, install them: `sudo apt-get install g++ cmake make` on Debian.";
  return note("Build tools", `not on the PATH: ${missing.join(", ")}`, fix);
}

export async function checkGpus(): Promise<Finding> {
  const { length } = await findGpus(process.env);
  const hasCuda = libtorchInUse()?.variant === "cuda";
  if (length > 0) {
    if (hasCuda) return ok("GPUs", `${length} visible`);
    return note(
      "GPUs",
      `${length} visible, but only to Python ranks`,
      `For Node ranks, run \`${SETUP} --cuda\`.`,
    );
  }
  if (!hasCuda) return ok("GPUs", "none visible, so ranks use the CPU");
  const fix = "Check that `nvidia-smi -L` lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it.";
  return note("GPUs", "none visible, though the addon is built for CUDA", fix);
}
