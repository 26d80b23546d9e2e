import { aptInstall } from "../install/apt.js";
import type { Engine } from "../install/engine.js";

/** A terminal whose screen a test can read. */
export default {
  neededFor: ["test"],
  provide: () => aptInstall("tmux"),
} satisfies Engine;
