import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { addonName, buildRoot, currentLink, libtorchLinkName, packageRoot } from "../layout.js";
import { buildName, type Libtorch } from "../libtorch.js";
import { recipeFor, type Recipe } from "./recipe.js";

export async function buildAddon(libtorch: Libtorch): Promise<void> {
  const folder = join(buildRoot, buildName(libtorch));
  const workFolder = join(folder, "cmake");
  fs.mkdirSync(workFolder, { recursive: true });
  writeRecipe(recipeFor(libtorch), join(workFolder, "recipe.cmake"));
  const cmakeJs = createRequire(import.meta.url).resolve("cmake-js/bin/cmake-js");
  const jobs = Math.max(1, Math.min(availableParallelism(), Math.floor(totalmem() / 2e9)));
  const args = ["build", "--directory", packageRoot, "--out", workFolder, "--parallel", `${jobs}`];
  const child = spawn(process.execPath, [cmakeJs, ...args, "--log-level", "error"], {
    stdio: ["ignore", 2, 2],
  });
  const [code] = await once(child, "exit");
  if (code !== 0) throw new Error("The addon did not build: see the messages above.");
  const built = join(workFolder, "Release", addonName);
  replace(join(folder, addonName), (path) => fs.copyFileSync(built, path));
  replace(join(folder, libtorchLinkName), (path) => fs.symlinkSync(libtorch.root, path));
  replace(currentLink, (path) => fs.symlinkSync(buildName(libtorch), path));
}

function writeRecipe(recipe: Recipe, path: string): void {
  const text = Object.entries(recipe)
    .map(
      ([name, items]) =>
        `set(${name}\n${[items]
          .flat()
          .map((item) => `  [=[${item}]=]\n`)
          .join("")})\n`,
    )
    .join("");
  if (!fs.existsSync(path) || fs.readFileSync(path, "utf8") !== text) fs.writeFileSync(path, text);
}

function replace(path: string, make: (path: string) => void): void {
  const next = `${path}.next`;
  fs.rmSync(next, { force: true });
  make(next);
  fs.renameSync(next, path);
}
