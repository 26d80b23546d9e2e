import { join } from "node:path";
import { pinFor } from "#lib/addon/setup/pins.js";
import type { Engine } from "../install/engine.js";
import { venv } from "../install/venv.js";

/** PyTorch of the pinned version: the tests' oracle, the benchmark's peer, and the types that mypy reads. */
export default {
  neededFor: ["test", "bench", "check"],
  async provide() {
    if (process.env.TORCH_DISTRIBUTOR_TEST_PYTHON) return;
    const { version, index } = pinFor("cpu")!;
    const bin = await venv("python", [`torch==${version}+cpu`, "numpy", "safetensors"], index);
    return { TORCH_DISTRIBUTOR_TEST_PYTHON: join(bin, "python") };
  },
} satisfies Engine;
