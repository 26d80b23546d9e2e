import { hostname } from "node:os";
import type { Finding } from "./finding.js";
import { checkAddon, checkCompiler, checkGpus, checkLibtorch, checkSystem } from "./native.js";
import { checkEngines, checkOptionalPackages, checkPython, checkSharedMemory } from "./surroundings.js";

/** The checks of the host that this runs on. One that could only repeat an earlier problem is left out. */
export async function* examineHost({ isDriver }: { isDriver: boolean }): AsyncGenerator<Finding> {
  const system = checkSystem();
  yield system;
  const addon = system.status === "ok" ? await checkAddon() : undefined;
  if (addon) yield* [checkLibtorch(), addon, checkCompiler()];
  yield await checkGpus();
  yield await checkPython();
  if (isDriver) yield* checkEngines();
  yield checkOptionalPackages();
  if (addon) yield checkSharedMemory();
}

export const hasAddon = (findings: Finding[]): boolean =>
  findings.some(({ subject, status }) => subject === "Addon" && status !== "problem");

/** Runs in one rank on each of a cluster's hosts. */
export async function examineClusterHost(): Promise<Finding[]> {
  const findings = [];
  for await (const finding of examineHost({ isDriver: false }))
    findings.push({ ...finding, host: hostname() });
  return findings;
}
