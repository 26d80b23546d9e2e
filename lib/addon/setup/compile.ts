import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { findProgram, runCommand } from "../../support/system/programs.js";
import { ownRequire, packageRoot } from "../../support/system/package.js";
import { addonName } from "../layout.js";
import type { Libtorch } from "../libtorch.js";
import { announce } from "./progress.js";
import { recipeFor, type Recipe } from "./recipe.js";

/** What the compiler takes for one file that includes libtorch's headers, with room to spare. */
const bytesPerJob = 2e9;
const chatter =
  /^(-- |Not searching for unused|ninja: no work|Consolidate compiler|Scanning dep)|Built target|Re-running CMake/;

export function missingBuildTools(): string[] {
  const tools = {
    "a C++ compiler": findProgram("g++", "clang++"),
    CMake: findProgram("cmake"),
    "make or Ninja": findProgram("make", "ninja"),
  };
  return Object.entries(tools).flatMap(([tool, path]) => (path ? [] : [tool]));
}

export function checkBuildTools(): void {
  const missing = missingBuildTools();
  if (missing.length === 0) return;
  throw new Error(
    `Building the addon needs what is not on the PATH: ${missing.join(", ")}. ` +
      "On Debian or Ubuntu, run `sudo apt-get install g++ cmake make`.",
  );
}

/** Compiles what has changed since the last call with this `workFolder`, and gives the addon's path. */
export async function compileAddon(libtorch: Libtorch, workFolder: string): Promise<string> {
  checkBuildTools();
  if (!isConfigured(workFolder)) rmSync(workFolder, { recursive: true, force: true });
  mkdirSync(workFolder, { recursive: true });
  writeRecipe(recipeFor(libtorch), join(workFolder, "recipe.cmake"));

  const { CMAKE_GENERATOR, CMAKE_BUILD_PARALLEL_LEVEL } = process.env;
  const args = [
    ownRequire.resolve("cmake-js/bin/cmake-js"),
    "build",
    "--log-level=error",
    "--config=Release",
    `--directory=${packageRoot}`,
    `--out=${workFolder}`,
    `--parallel=${CMAKE_BUILD_PARALLEL_LEVEL || jobCount()}`,
    ...(CMAKE_GENERATOR ? [`--generator=${CMAKE_GENERATOR}`] : []),
  ];
  let hasStarted = false;
  const show = (line: string) => {
    if (chatter.test(line)) return;
    if (!hasStarted)
      announce(`Building the addon against ${libtorch.root} (${libtorch.version}, ${libtorch.variant})`);
    hasStarted = true;
    announce(line.replace(/Building CXX object CMakeFiles\/\w+\.dir\/(.*)\.o$/, "$1"));
  };
  try {
    await runCommand(process.execPath, args, show);
  } catch (cause) {
    const needs = "It needs CMake 3.17 or newer and a C++20 compiler, such as g++ 12";
    throw new Error(`The addon did not build: see the messages above. ${needs}.`, { cause });
  }
  return join(workFolder, "Release", addonName);
}

/** False too after an interrupted first run, or when the package has moved: CMake recovers from neither. */
function isConfigured(workFolder: string): boolean {
  const has = (name: string) => existsSync(join(workFolder, name));
  if (!has("CMakeCache.txt") || !(has("build.ninja") || has("Makefile"))) return false;
  const settings = readFileSync(join(workFolder, "CMakeCache.txt"), "utf8");
  return settings.includes(`CMAKE_HOME_DIRECTORY:INTERNAL=${packageRoot}\n`);
}

/** CMake configures again when this file is touched, so it is written only when it differs. */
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
  if (!existsSync(path) || readFileSync(path, "utf8") !== text) writeFileSync(path, text);
}

export function jobCount(): number {
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return Math.max(1, Math.min(availableParallelism(), Math.floor(memory / bytesPerJob)));
}
