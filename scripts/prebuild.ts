// Puts an addon for the pinned libtorch in prebuilds/, where `npm pack` picks it up.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { buildRoot } from "#lib/addon/layout.js";
import { checkPlatform } from "#lib/addon/platform.js";
import { Attempts } from "#lib/addon/setup/attempts.js";
import { jobCount } from "#lib/addon/setup/compile.js";
import { fetchLibtorch } from "#lib/addon/setup/fetch.js";
import { pinFor } from "#lib/addon/setup/pins.js";
import { fingerprintOf, prebuildFolder, prebuiltAddon } from "#lib/addon/setup/ready-made.js";
import { packageRoot } from "#lib/support/system/package.js";

checkPlatform();
const libtorch = await fetchLibtorch(pinFor("cpu")!, new Attempts());
const fingerprint = fingerprintOf(libtorch);

if (!existsSync(prebuiltAddon(fingerprint))) {
  rmSync(prebuildFolder, { recursive: true, force: true });
  // node-gyp empties the build/ beside its binding.gyp, so it gets a folder of its own.
  const stage = join(buildRoot, "prebuild");
  rmSync(stage, { recursive: true, force: true });
  mkdirSync(stage, { recursive: true });
  for (const name of ["binding.gyp", "native", "scripts"])
    symlinkSync(join(packageRoot, name), join(stage, name));

  // node-gyp would download the headers of another Node, though the addon needs only Node-API's.
  const ownNode = resolve(process.execPath, "../..");
  const hasHeaders = existsSync(join(ownNode, "include/node/common.gypi"));
  const env = {
    ...(hasHeaders && { npm_config_nodedir: ownNode }),
    JOBS: String(jobCount()),
    ...process.env,
    LIBTORCH: libtorch.root,
  };
  const args = ["--napi", "--strip", "--name", fingerprint, "--cwd", stage, "--out", packageRoot];
  execFileSync("prebuildify", args, { env, stdio: "inherit" });
  rmSync(stage, { recursive: true });
}
console.log(`The prebuilt addon is ${prebuiltAddon(fingerprint)}`);
