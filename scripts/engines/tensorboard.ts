import { join } from "node:path";
import type { Engine } from "../install/engine.js";
import { venv } from "../install/venv.js";

/** Reads the event files of a sweep. */
export default {
  neededFor: ["test"],
  async provide() {
    const bin = await venv("tensorboard", ["tensorboard==2.21.0"]);
    return { TORCH_DISTRIBUTOR_TEST_TENSORBOARD_PYTHON: join(bin, "python") };
  },
} satisfies Engine;
