import { delimiter } from "node:path";
import { findProgram } from "#lib/support/system/programs.js";
import { aptInstall } from "../install/apt.js";
import type { Engine } from "../install/engine.js";
import { venv } from "../install/venv.js";

/** Each at one version, since another would format or judge the same code differently. */
export default {
  neededFor: ["check"],
  async provide() {
    if (!findProgram("clang-format-14")) aptInstall("clang-format-14");
    const bin = await venv("linters", ["ruff==0.16.9", "mypy==2.4.0"]);
    return { PATH: `${bin}${delimiter}${process.env.PATH}` };
  },
} satisfies Engine;
