import { findProgram, runCommand } from "#lib/support/system/programs.js";
import { installOnce } from "./once.js";

/** Gives the folder of a cached environment with these conda-forge packages. `flags` go to micromamba. */
export function condaEnvironment(name: string, packages: string[], flags: string[] = []): Promise<string> {
  return installOnce(name, packages, async (folder) => {
    if (!findProgram("micromamba")) throw new Error("It comes from conda-forge. Put micromamba on the PATH.");
    const create = ["create", "--yes", "--prefix", folder, "--override-channels", "--channel", "conda-forge"];
    await runCommand("micromamba", [...create, ...flags, ...packages], () => {});
  });
}
