import { join } from "node:path";
import type { Engine } from "../install/engine.js";
import { venv } from "../install/venv.js";

/** Ray Tune writes experiments for `ResultGrid` to read, and is the peer in the benchmark of sweeps. */
export default {
  neededFor: ["test", "bench"],
  async provide() {
    const bin = await venv("ray", ["ray[tune]==2.58.0"]);
    return { TORCH_DISTRIBUTOR_TEST_RAY_PYTHON: join(bin, "python") };
  },
} satisfies Engine;
