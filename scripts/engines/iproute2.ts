import { findProgram } from "#lib/support/system/programs.js";
import { aptInstall } from "../install/apt.js";
import type { Engine } from "../install/engine.js";

/** `ip netns` makes several hosts out of one machine. */
export default {
  neededFor: ["test", "bench"],
  provide() {
    if (!findProgram("ip")) aptInstall("iproute2");
  },
} satisfies Engine;
