import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { packageRoot } from "../../../support/system/package.js";
import { checkRelativePath } from "../../link/transfer/index.js";

/** A file in the workspace: the name and folder of each package that came with the project, as a workspace's do. */
export const SENT_PACKAGES = "sent-packages.json";
/** The folder in the workspace that has a link to each package. */
export const LINKED_PACKAGES = "node_modules";

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).filter((name) => !name.startsWith("."));
  } catch {
    return [];
  }
}

const packagesIn = (folder: string) =>
  namesIn(folder).flatMap((name) =>
    name.startsWith("@") ? namesIn(join(folder, name)).map((inner) => join(name, inner)) : name,
  );

const searchPathsFrom = (folder: string) => createRequire(join(folder, "index.js")).resolve.paths("any")!;

/**
 * Lets the files in a workspace import this host's packages: this copy of ours, those of the project if the host has
 * it at the driver's path, those that are installed beside ours, and last those that the driver sent.
 */
export function linkPackages(workspace: string, project: string): void {
  const packages = new Map([["torch-distributor", packageRoot]]);
  for (const folder of new Set([...searchPathsFrom(project), ...searchPathsFrom(packageRoot)])) {
    for (const name of packagesIn(folder)) if (!packages.has(name)) packages.set(name, join(folder, name));
  }
  const list = join(workspace, SENT_PACKAGES);
  const sent = existsSync(list) ? (JSON.parse(readFileSync(list, "utf8")) as [string, string][]) : [];
  for (const [name, folder] of sent) {
    checkRelativePath(name);
    if (!packages.has(name)) packages.set(name, join(workspace, folder));
  }
  for (const [name, target] of packages) {
    const link = join(workspace, LINKED_PACKAGES, name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(target, link);
  }
}
