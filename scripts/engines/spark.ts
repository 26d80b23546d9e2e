import { join } from "node:path";
import { findProgram } from "#lib/support/system/programs.js";
import { aptInstall } from "../install/apt.js";
import { condaEnvironment } from "../install/conda.js";
import type { Engine } from "../install/engine.js";

/** PySpark's package holds all of Spark. Its dependencies, pandas and Arrow, serve only dataframes. */
export default {
  neededFor: ["test"],
  async provide() {
    if (!findProgram("java")) aptInstall("default-jre-headless");
    const folder = await condaEnvironment("spark", ["python=3.12", "pyspark=4.1"], ["--no-deps"]);
    return { TORCH_DISTRIBUTOR_TEST_SPARK_HOME: join(folder, "lib/python3.12/site-packages/pyspark") };
  },
} satisfies Engine;
