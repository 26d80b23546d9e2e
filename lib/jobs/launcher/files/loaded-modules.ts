import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { withLocalImports } from "../../../payload/index.js";
import { FileStamps } from "../../../support/system/file-stamps.js";
import type { JobPlan } from "../plan.js";
import { isNodeFile } from "../target.js";

/** The user's modules that kept ranks may have loaded. Node cannot load one afresh, so an edit takes new ranks. */
export class LoadedModules {
  #stamps = new FileStamps();

  /** Adds a job's modules. Returns whether any of the earlier ones has changed, and then forgets those. */
  update({ target, host, files = [] }: JobPlan): boolean {
    if (target.kind !== "call") return false;
    const haveChanged = this.#stamps.haveChanged;
    if (haveChanged) this.#stamps = new FileStamps();
    const named = files.filter(isNodeFile).map((file) => realpathSync(resolve(host.cwd, file)));
    const roots = [...target.modules, ...named];
    if (roots.length === 0 || !roots.every((root) => this.#stamps.has(root)))
      this.#stamps.add(withLocalImports(roots, host.cwd));
    return haveChanged;
  }
}
