import { execFileSync } from "node:child_process";
import { join } from "node:path";
import type { Engine } from "../install/engine.js";
import { venv } from "../install/venv.js";

/** The oracle of `mlm_bert`, and a writer of HDF5. They go on the test Python's path, which has PyTorch already. */
export default {
  neededFor: ["test"],
  async provide() {
    const python = join(await venv("transformers", ["transformers==5.18.0", "h5py==3.16.0"]), "python");
    const where = ["-c", "import site; print(site.getsitepackages()[0], end='')"];
    return { TORCH_DISTRIBUTOR_TEST_TRANSFORMERS_PATH: execFileSync(python, where, { encoding: "utf8" }) };
  },
} satisfies Engine;
