import { findProgram } from "#lib/support/system/programs.js";
import { aptInstall } from "../install/apt.js";
import type { Engine } from "../install/engine.js";

/** Makes the certificates of the tests' own TLS servers. */
export default {
  neededFor: ["test"],
  provide() {
    if (!findProgram("openssl")) aptInstall("openssl");
  },
} satisfies Engine;
