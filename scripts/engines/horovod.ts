import { join } from "node:path";
import { condaEnvironment } from "../install/conda.js";
import type { Engine } from "../install/engine.js";

/** Horovod is built against one old PyTorch and against MPICH, so it brings its own Python and its own mpirun. */
export default {
  neededFor: ["test"],
  async provide() {
    const folder = await condaEnvironment("horovod", ["horovod=0.28.1=cpu*", "pytorch-cpu"]);
    return { TORCH_DISTRIBUTOR_TEST_HOROVOD_BIN: join(folder, "bin") };
  },
} satisfies Engine;
