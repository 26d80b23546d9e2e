import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Libtorch } from "../libtorch.js";
import { checkPlatform } from "../platform.js";
import { fastPythonVariables } from "../python-environment.js";
import { buildAddon, type BuildOptions } from "./build.js";
import { torchFolderOf } from "./find.js";
import { pythonBuildFolder, pythonsLibtorch } from "./python-addons.js";

/** Makes sure that `fastPython` works in this Python. It fetches nothing, and leaves Node's addon alone. */
export async function setupPython(python: string, { fromSource }: BuildOptions = {}): Promise<Libtorch> {
  checkPlatform();
  const root = await torchFolderOf(python).catch((cause: unknown) => {
    throw new Error(
      `Cannot run ${python}. Name a Python that has PyTorch, as in --python .venv/bin/python.`,
      { cause },
    );
  });
  if (!root) throw new Error(`${python} has no PyTorch. Install it, or name another Python after --python.`);
  const libtorch = pythonsLibtorch(root);
  if (!fromSource && !(await importFailure(python))) return libtorch;

  await buildAddon(libtorch, { fromSource, folder: pythonBuildFolder(libtorch) });
  const failure = await importFailure(python);
  if (failure) throw new Error(`The library is built, but ${python} cannot load it: ${failure}`);
  return libtorch;
}

async function importFailure(python: string): Promise<string | undefined> {
  const env = { ...process.env, ...fastPythonVariables(process.env) };
  const script =
    "import sys, torch; assert 'torch_distributor._fast.groups' in sys.modules, 'it ignores PYTHONPATH'";
  return promisify(execFile)(python, ["-c", script], { env }).then(
    () => undefined,
    ({ stderr, message }: Error & { stderr?: string }) => stderr?.trim() || message,
  );
}
