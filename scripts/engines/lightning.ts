import type { Engine } from "../install/engine.js";
import { sitePackages, venv } from "../install/venv.js";

const PACKAGES = ["lightning==2.6.6", "lightning-utilities==0.15.3", "torchmetrics==1.9.0"];
const FOR_TRAINER = ["accelerate==1.15.0", "psutil==7.2.2"];

/** It goes on the test Python's path after transformers, which has the rest of its dependencies. */
export default {
  neededFor: ["test"],
  async provide() {
    const bin = await venv("lightning", ["--no-deps", ...PACKAGES, ...FOR_TRAINER]);
    return { TORCH_DISTRIBUTOR_TEST_LIGHTNING_PATH: sitePackages(bin) };
  },
} satisfies Engine;
