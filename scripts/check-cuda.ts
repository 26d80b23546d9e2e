// Compiles, links and loads the NCCL path against the pinned CUDA wheels, which needs no GPU.
// The addon in use stays as it is.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { buildRoot } from "#lib/addon/layout.js";
import { Attempts } from "#lib/addon/setup/attempts.js";
import { buildAddon } from "#lib/addon/setup/build.js";
import { fetchLibtorch } from "#lib/addon/setup/fetch.js";
import { pinFor } from "#lib/addon/setup/pins.js";
import { packageRoot } from "#lib/support/system/package.js";

const pin = pinFor("cuda");
assert(pin, `No CUDA wheels are pinned for ${process.arch}.`);
const libtorch = await fetchLibtorch(pin, new Attempts());
const addon = await buildAddon(libtorch);

const imports = execFileSync("nm", ["--dynamic", "--undefined-only", "--demangle", addon], {
  encoding: "utf8",
});
assert(imports.includes("c10d::ProcessGroupNCCL::ProcessGroupNCCL("), "The addon was built without NCCL.");

// The addon binds every symbol as it loads, so this fails if the libraries lack one.
process.dlopen({ exports: {} }, addon);

// Set-up finds that addon in the cache, and the doctor runs all-reduces with it on the CPU.
const env = {
  ...process.env,
  LIBTORCH: libtorch.root,
  TORCH_DISTRIBUTOR_BUILD_DIR: join(buildRoot, "check-cuda"),
};
for (const command of ["setup", "doctor"]) {
  execFileSync(process.execPath, [join(packageRoot, "dist/cli/main.js"), command], { env, stdio: "inherit" });
}
console.log(`The addon, NCCL included, builds and loads against libtorch ${pin.version} for CUDA.`);
