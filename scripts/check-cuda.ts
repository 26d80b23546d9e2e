// Compiles, links and loads the NCCL path against the pinned CUDA wheels, which needs no GPU.
// The addon in use stays as it is.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { Attempts } from "#lib/native/setup/attempts.js";
import { buildAddon } from "#lib/native/setup/build.js";
import { fetchLibtorch } from "#lib/native/setup/fetch.js";
import { pinFor } from "#lib/native/setup/pins.js";

const pin = pinFor("cuda");
assert(pin, `No CUDA wheels are pinned for ${process.arch}.`);
const addon = await buildAddon(await fetchLibtorch(pin, new Attempts()));

const imports = execFileSync("nm", ["--dynamic", "--undefined-only", "--demangle", addon], {
  encoding: "utf8",
});
assert(imports.includes("c10d::ProcessGroupNCCL::ProcessGroupNCCL("), "The addon was built without NCCL.");

// The addon binds every symbol as it loads, so this fails if the libraries lack one.
process.dlopen({ exports: {} }, addon);
console.log(`The addon, NCCL included, builds and loads against libtorch ${pin.version} for CUDA.`);
