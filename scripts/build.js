// Takes a checkout from any state to ready, skipping what is done. Plain JavaScript, since it runs first.
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

if (!hasDependencies()) {
  console.error("Installing the npm dependencies");
  run("npm", "install", "--no-save", "--include=dev");
}
run("node_modules/.bin/tsc");
// npm does this on an install, but not for a project that links to the checkout.
chmodSync("dist/cli/main.js", 0o755);
if (process.argv.includes("--no-addon")) process.exit(0);
const { setup } = await import("#lib/addon/setup/setup.js");
await setup().catch((error) => {
  console.error(error.message);
  process.exit(1);
});

/** npm records what it installed in the format of the lock file, so the two can be compared. */
function hasDependencies() {
  const record = "node_modules/.package-lock.json";
  if (!existsSync(record)) return false;
  const installed = packagesIn(record);
  return Object.entries(packagesIn("package-lock.json")).every(
    ([path, { version, optional }]) => path === "" || optional || installed[path]?.version === version,
  );
}

/**
 * @param {string} lockFile
 * @returns {Record<string, { version?: string, optional?: boolean }>}
 */
function packagesIn(lockFile) {
  return JSON.parse(readFileSync(lockFile, "utf8")).packages;
}

/**
 * @param {string} command
 * @param {string[]} args
 */
function run(command, ...args) {
  const { status, error } = spawnSync(command, args, { stdio: ["ignore", 2, 2] });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}
