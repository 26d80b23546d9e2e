import { execFileSync, spawnSync } from "node:child_process";
import { announce } from "#lib/addon/setup/progress.js";

/** Installs those of these Debian packages that are missing. Only root can; anyone else is told how. */
export function aptInstall(...packages: string[]): void {
  const missing = packages.filter((name) => !isInstalled(name));
  if (missing.length === 0) return;
  if (process.getuid?.() !== 0) throw new Error(`Run \`sudo apt-get install ${missing.join(" ")}\`.`);
  announce(`Installing ${missing.join(", ")}`);
  aptGet("update");
  aptGet("install", "--no-install-recommends", ...missing);
}

function isInstalled(name: string): boolean {
  const { stdout } = spawnSync("dpkg-query", ["--show", "--showformat=${db:Status-Status}", name]);
  return String(stdout) === "installed";
}

function aptGet(...args: string[]): void {
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  execFileSync("apt-get", ["-qq", ...args], { env, stdio: ["ignore", "ignore", "inherit"] });
}
