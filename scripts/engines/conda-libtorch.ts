import { pinFor } from "#lib/addon/setup/pins.js";
import { condaEnvironment } from "../install/conda.js";
import type { Engine } from "../install/engine.js";

/** conda-forge's build of the pinned version, which needs a newer libstdc++ than Debian 12 has. */
export default {
  neededFor: ["install"],
  async provide() {
    const packages = [`libtorch=${pinFor("cpu")!.version}=cpu_*`];
    return { TORCH_DISTRIBUTOR_TEST_CONDA_LIBTORCH: await condaEnvironment("libtorch", packages) };
  },
} satisfies Engine;
