import { existsSync } from "node:fs";

/** Why the addon cannot work on this machine, if that is so. */
export function platformProblem(): { reason: string; fix: string } | undefined {
  const { platform, arch } = process;
  // Alpine has musl in place of the glibc that PyTorch is built for.
  const system = platform === "linux" && existsSync("/etc/alpine-release") ? "Alpine Linux" : platform;
  if (system === "linux" && (arch === "x64" || arch === "arm64")) return undefined;
  return {
    reason: `Tensors and process groups need Linux with glibc on x64 or arm64, and this is ${system} on ${arch}.`,
    fix: "Run the job in a Debian or Ubuntu container, or in WSL.",
  };
}

export function checkPlatform(): void {
  const problem = platformProblem();
  if (problem) throw new Error(`${problem.reason} ${problem.fix}`);
}
