import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { findProgram } from "#lib/support/system/programs.js";
import { expect, inject } from "vitest";
import { cachePath } from "#lib/addon/setup/cache.js";
import { packageRoot } from "#lib/support/system/package.js";
import { writeFiles } from "../../addon/helpers/sandbox.js";

const { scratch, tarball, gitUrl }: Record<string, string> = inject("packed");
export { gitUrl, tarball };

export const readOurs = (name: string) => readFileSync(join(packageRoot, name), "utf8");

/** A PATH with a compiler, and nothing of the checkout. */
export const fullPath = process.env
  .PATH!.split(delimiter)
  .filter((folder) => !folder.startsWith(packageRoot))
  .join(delimiter);

function linkFolder(links: Record<string, string>) {
  const folder = mkdtempSync(join(scratch, "links-"));
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(folder, name));
  return folder;
}

/** A new user's empty project. The machine has Node and npm but no compiler, and the cache has libtorch but no addon. */
export class Project {
  readonly folder = join(mkdtempSync(join(scratch, "project-")), "my project");
  readonly env: NodeJS.ProcessEnv = {
    ...process.env,
    npm_config_prefer_offline: "true",
    TORCH_DISTRIBUTOR_CACHE: linkFolder({ libtorch: cachePath("libtorch") }),
    LIBTORCH: undefined,
    NODE_PATH: undefined,
  };

  /** `programs` go on the PATH, beside or in place of the usual ones. */
  constructor(files: Record<string, string> = {}, programs: Record<string, string> = {}) {
    const usual = Object.fromEntries(["npm", "npx", "sh"].map((name) => [name, findProgram(name)]));
    this.env.PATH = linkFolder({ node: process.execPath, ...usual, ...programs });
    mkdirSync(this.folder);
    this.write({ "package.json": "{}", ...files });
  }

  path = (...names: string[]) => join(this.folder, ...names);
  write = (files: Record<string, string>) => writeFiles(this.folder, files);

  /** Resolves to all that the command printed, which is also the message if it fails. */
  async run([program, ...args]: string[], env = {}): Promise<string> {
    const options = { cwd: this.folder, env: { ...this.env, ...env } };
    const { stdout, stderr } = await promisify(execFile)(program, args, options).catch((error) => {
      throw new Error(error.message + error.stdout);
    });
    return stdout + stderr;
  }

  install = (...args: string[]) => this.run(["npm", "install", "--no-audit", "--no-fund", ...args]);
  cli = (args: string[], env = {}) => this.run(["npx", "--no", "torch-distributor", ...args], env);

  async expectToTrain(command: string[], env = {}): Promise<void> {
    const output = await this.run(command, env);
    expect(Number(/Test accuracy: ([\d.]+)%/.exec(output)?.[1]), output).toBeGreaterThan(90);
  }
}
