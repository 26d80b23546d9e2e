import { aptInstall } from "../install/apt.js";
import type { Engine } from "../install/engine.js";

export default {
  neededFor: ["test", "bench"],
  provide: () => aptInstall("openmpi-bin", "libopenmpi-dev"),
} satisfies Engine;
