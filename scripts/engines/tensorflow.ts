import { join } from "node:path";
import { condaEnvironment } from "../install/conda.js";
import type { Engine } from "../install/engine.js";

export default {
  neededFor: ["test"],
  async provide() {
    const folder = await condaEnvironment("tensorflow", ["python=3.12", "tensorflow-cpu=2.19"]);
    return { TORCH_DISTRIBUTOR_TEST_TENSORFLOW_PYTHON: join(folder, "bin/python") };
  },
} satisfies Engine;
