import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { scratchFolder } from "../support/scratch.js";

const python = process.env.TORCH_DISTRIBUTOR_TEST_RAY_PYTHON ?? "";
export const hasRay = existsSync(python);

const NAMESPACES = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"];

/**
 * Runs a script that uses Ray. Ray's servers listen on every interface and look for outside addresses, so they get
 * a network with nothing but loopback, and a set of processes that all end with the script.
 */
export async function runWithRay(script: URL, ...args: string[]): Promise<void> {
  using scratch = scratchFolder();
  // Ray asks the clouds' metadata addresses what it runs on, unless its home has a cluster's config.
  writeFileSync(join(scratch.path, "ray_bootstrap_config.yaml"), "max_workers: 0\n");
  const env = { ...process.env, RAY_USAGE_STATS_ENABLED: "0", RAY_TMPDIR: scratch.path, HOME: scratch.path };
  const asRoot = process.getuid?.() === 0 ? [] : ["--map-root-user"];
  const command = ["sh", "-c", 'ip link set lo up && "$@"', "sh", python, fileURLToPath(script), ...args];
  await promisify(execFile)("unshare", [...asRoot, ...NAMESPACES, ...command], { env, maxBuffer: 2 ** 26 });
}
