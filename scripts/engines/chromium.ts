import { findProgram } from "#lib/support/system/programs.js";
import { aptInstall } from "../install/apt.js";
import type { Engine } from "../install/engine.js";

/** Opens the page that `results --html` writes, and that of the Electron example. */
export default {
  neededFor: ["test", "install"],
  provide() {
    if (!findProgram("chromium")) aptInstall("chromium", "fonts-dejavu-core");
  },
} satisfies Engine;
