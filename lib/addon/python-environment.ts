import { delimiter, join } from "node:path";
import { Variable } from "../protocol/rank.js";
import { packageRoot } from "../support/system/package.js";

/** A PYTHONPATH that adds our module, and the hooks that `import torch` calls. */
export function pythonPathFor({ PYTHONPATH }: NodeJS.ProcessEnv): string {
  const folders = [
    ...(PYTHONPATH ? PYTHONPATH.split(delimiter) : []),
    join(packageRoot, "python"),
    join(packageRoot, "python/autoload"),
  ];
  return [...new Set(folders)].join(delimiter);
}

/**
 * The variables with which `import torch` loads the addon, in a Python that would otherwise start with `env`.
 * python/torch_distributor/_fast/ reads them.
 */
export function fastPythonVariables(env: NodeJS.ProcessEnv): Record<string, string> {
  const { TORCH_DEVICE_BACKEND_AUTOLOAD = "1" } = env;
  if (TORCH_DEVICE_BACKEND_AUTOLOAD !== "1") {
    throw new Error(
      `fastPython is an extension of PyTorch, which TORCH_DEVICE_BACKEND_AUTOLOAD=${TORCH_DEVICE_BACKEND_AUTOLOAD} ` +
        "keeps from loading. Unset that variable.",
    );
  }
  return { PYTHONPATH: pythonPathFor(env), [Variable.fastPython]: process.execPath };
}
