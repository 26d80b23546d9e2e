import { aptInstall } from "../install/apt.js";
import type { Engine } from "../install/engine.js";

/** How mpirun reaches other hosts. */
export default {
  neededFor: ["test"],
  provide: () => aptInstall("openssh-server", "openssh-client"),
} satisfies Engine;
