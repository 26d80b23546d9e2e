import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { packagesAmong, withLocalImports } from "../../../payload/index.js";
import { packageRoot } from "../../../support/system/package.js";
import { SENT_PACKAGES } from "../../hosts/host/packages.js";
import { contentEntry, type FileEntry, listFiles } from "../../link/transfer/index.js";
import type { JobPlan } from "../plan.js";
import { withPythonImports } from "./python-imports.js";

const isFolder = (path: string) => existsSync(path) && statSync(path).isDirectory();

function targetFiles({ target }: JobPlan, cwd: string): string[] {
  if (target.kind === "call") return withLocalImports(target.modules, cwd);
  const path = resolve(cwd, target.path);
  if (target.kind === "node") return withLocalImports([realpathSync(path)], cwd);
  if (target.kind === "python-module") return withPythonImports([], [cwd], [target.path]);
  if (target.kind === "python") {
    const script = realpathSync(path);
    // Scripts in a subfolder often reach the project's packages through PYTHONPATH=. or sys.path.
    return withPythonImports([script], [dirname(script), cwd]);
  }
  // A program that is named by its whole path, or found on the PATH, is the host's own.
  const isOurs = target.kind === "program" && /^[^/]+\//.test(target.path);
  return isOurs && existsSync(path) && statSync(path).isFile() ? [path] : [];
}

/** What a host without our file system needs for the job, each under its whole path inside `mirror`. */
export async function listProjectFiles(plan: JobPlan, mirror: string): Promise<FileEntry[]> {
  const cwd = realpathSync(plan.host.cwd);
  // A script that saves to `out/model.pt` may count on `out` being there, as it is on the driver.
  const outputs = (plan.outputs ?? []).map((output) => join(cwd, output));
  const folders = [cwd, ...outputs.flatMap((path) => [path, dirname(path)]).filter(isFolder)];
  const entries: FileEntry[] = folders.map((folder) => ({
    type: "folder",
    path: resolve("/", join(mirror, folder)).slice(1),
  }));
  const files = targetFiles(plan, cwd);
  const sent = packagesAmong(files).map(([name, folder]) => [name, join(mirror, folder)]);
  if (sent.length > 0) entries.push(contentEntry(SENT_PACKAGES, [Buffer.from(JSON.stringify(sent))]));
  for (const file of [...files, ...(plan.files ?? []).map((file) => resolve(cwd, file))]) {
    const as = join(mirror, file);
    // A job run from a checkout of this package: with our manifest in the mirror, Node would resolve
    // "torch-distributor" to the mirror, which has only the few files that were sent.
    if (file === join(packageRoot, "package.json"))
      entries.push(contentEntry(as, [Buffer.from('{"type":"module"}')]));
    else for (const entry of await listFiles(file, { as, except: ["node_modules"] })) entries.push(entry);
  }
  return [...new Map(entries.map((entry) => [entry.path, entry])).values()];
}
