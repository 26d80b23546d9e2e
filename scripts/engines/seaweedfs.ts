import { join } from "node:path";
import { condaEnvironment } from "../install/conda.js";
import type { Engine } from "../install/engine.js";

/** A server that speaks S3. */
export default {
  neededFor: ["test"],
  async provide() {
    const folder = await condaEnvironment("seaweedfs", ["seaweedfs=4.18"]);
    return { TORCH_DISTRIBUTOR_TEST_WEED: join(folder, "bin/weed") };
  },
} satisfies Engine;
