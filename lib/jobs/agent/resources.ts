import { join } from "node:path";
import { libtorchInUse } from "../../addon/layout.js";
import { preloadFor } from "../../addon/libtorch.js";
import { countCpus, findGpus } from "../../support/system/hardware.js";
import { packageRoot } from "../../support/system/package.js";
import type { HostInfo } from "../../protocol/messages.js";

export async function describeHost(
  workspace: string,
  env: NodeJS.ProcessEnv,
  withGpus: boolean,
  notify: (message: string) => void,
): Promise<HostInfo> {
  const gpus = withGpus ? await findGpus(env, notify) : [];
  const libtorch = libtorchInUse();
  return {
    workspace,
    nodePath: process.execPath,
    rankScripts: join(packageRoot, "dist/rank"),
    nodePreload: libtorch && preloadFor(libtorch, env),
    cpus: countCpus(),
    gpus,
    addonHasCuda: gpus.length > 0 && libtorch?.variant === "cuda",
  };
}
