import { existsSync } from "node:fs";
import { join } from "node:path";
import { nodes } from "./mnist.js";
import { gitUrl, readOurs, tarball } from "./project.js";

const { TORCH_DISTRIBUTOR_TEST_NPM_12: npmFolder = "", TORCH_DISTRIBUTOR_TEST_PNPM = "" } = process.env;

/** The programs to put on a project's PATH. */
export const npm12 = {
  node: nodes[24],
  npm: join(npmFolder, "npm-cli.js"),
  npx: join(npmFolder, "npx-cli.js"),
};
export const pnpm = { pnpm: TORCH_DISTRIBUTOR_TEST_PNPM };

export const areInstalled = (programs: Record<string, string>) => Object.values(programs).every(existsSync);

/** A command that runs the block of docs/setup.md that starts with `start`, on the package under test. */
export function documentedSteps(start: string): string[] {
  const blocks = Array.from(readOurs("docs/setup.md").matchAll(/^```sh\n([^]*?)^```/gm), ([, code]) => code);
  const script = blocks
    .find((code) => code.startsWith(start))
    .replace(/\/path\/to\/\S+\.tgz/, `'${tarball}'`)
    .replace("git+file:///path/to/checkout", `'${gitUrl}'`);
  return ["sh", "-ec", script];
}
