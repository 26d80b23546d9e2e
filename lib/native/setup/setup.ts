import { homedir } from "node:os";
import { join } from "node:path";
import { inspectLibtorch } from "../libtorch.js";
import { checkPlatform } from "../platform.js";
import { buildAddon } from "./build.js";

export async function setup(): Promise<void> {
  checkPlatform();
  const cached = join(homedir(), ".cache/torch-distributor/libtorch/2.13.0-cpu/torch");
  await buildAddon(inspectLibtorch(process.env.LIBTORCH || cached));
}
