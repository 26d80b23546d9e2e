import type { Engine } from "../install/engine.js";
import { sitePackages, venv } from "../install/venv.js";

const PACKAGES = ["torchvision==0.28.0", "pillow==12.3.0", "timm==1.0.29"];
const PEFT = ["peft==0.21.0", "accelerate==1.15.0", "psutil==7.2.2"];

/**
 * The models that are exported. They go on the test Python's path after transformers, so they come without their
 * dependencies, which would be a second PyTorch. torchvision's version follows PyTorch's.
 */
export default {
  neededFor: ["test"],
  async provide() {
    const bin = await venv("model-libraries", ["--no-deps", ...PACKAGES, ...PEFT]);
    return { TORCH_DISTRIBUTOR_TEST_MODEL_LIBRARIES_PATH: sitePackages(bin) };
  },
} satisfies Engine;
