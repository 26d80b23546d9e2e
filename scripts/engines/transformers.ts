import type { Engine } from "../install/engine.js";
import { sitePackages, venv } from "../install/venv.js";

/**
 * The oracle of `mlm_bert`, a source of models to export, and a writer of HDF5. They go on the test Python's path,
 * which has PyTorch already.
 */
export default {
  neededFor: ["test", "bench"],
  async provide() {
    const bin = await venv("transformers", ["transformers==5.18.0", "h5py==3.16.0"]);
    return { TORCH_DISTRIBUTOR_TEST_TRANSFORMERS_PATH: sitePackages(bin) };
  },
} satisfies Engine;
