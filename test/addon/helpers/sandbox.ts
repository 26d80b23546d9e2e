import { execFile } from "node:child_process";
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { packageRoot } from "#lib/support/system/package.js";
import { temporaryFolder } from "../../helpers/folders.js";

export const newFolder = () => temporaryFolder("setup-test-");

export function writeFiles(folder: string, files: Record<string, string>) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

/** The files by which a libtorch is recognised: a stand-in that can be found but not loaded. */
export function libtorchFiles(version: string, variant = "cpu", prefix = ""): Record<string, string> {
  return {
    [`${prefix}include/torch/headeronly/version.h`]: `#define TORCH_VERSION \\\n  "${version}"\n`,
    [`${prefix}lib/libtorch_cpu.so`]: "",
    ...(variant === "cuda" && { [`${prefix}lib/libtorch_cuda.so`]: "" }),
  };
}

/** A copy of the package with no C++ sources and no addon, under a name that needs quoting. */
export function copyPackage() {
  const root = join(newFolder(), "my project");
  for (const name of [
    "package.json",
    "CMakeLists.txt",
    "binding.gyp",
    "scripts/gyp-recipe.js",
    "dist/addon",
    "dist/support",
  ]) {
    cpSync(join(packageRoot, name), join(root, name), { recursive: true });
  }
  symlinkSync(join(packageRoot, "node_modules"), join(root, "node_modules"));
  return root;
}

/** Runs a module's text in a new Node, in a package, with just this environment. */
export function startNode(root: string, code: string, env: NodeJS.ProcessEnv) {
  const report = `process.on("uncaughtException", (error) => { console.log(error.message); process.exit(1); });`;
  let finish: (outcome: { ok: boolean; output: string; progress: string }) => void;
  const outcome = new Promise<Parameters<typeof finish>[0]>((resolve) => (finish = resolve));
  const child = execFile(
    process.execPath,
    ["--input-type=module", "--eval", report + code],
    { cwd: root, env },
    (error, stdout, stderr) => finish({ ok: !error, output: stdout.trim(), progress: stderr }),
  );
  return { child, outcome };
}

export const runNode = (...args: Parameters<typeof startNode>) => startNode(...args).outcome;
