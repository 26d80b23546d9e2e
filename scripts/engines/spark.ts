import { join } from "node:path";
import { findProgram } from "#lib/support/system/programs.js";
import { aptInstall } from "../install/apt.js";
import { condaEnvironment } from "../install/conda.js";
import type { Engine } from "../install/engine.js";
import { venv } from "../install/venv.js";

/** PySpark's package holds all of Spark. Its Python has only what DataFrames need, to show that it needs no PyTorch. */
export default {
  neededFor: ["test"],
  async provide() {
    if (!findProgram("java")) aptInstall("default-jre-headless");
    const folder = await condaEnvironment("spark", ["python=3.12", "pyspark=4.1"], ["--no-deps"]);
    const bin = await venv("spark-python", ["pyarrow==25.0.1", "pandas==2.3.3"]);
    return {
      TORCH_DISTRIBUTOR_TEST_SPARK_HOME: join(folder, "lib/python3.12/site-packages/pyspark"),
      TORCH_DISTRIBUTOR_TEST_SPARK_PYTHON: join(bin, "python"),
    };
  },
} satisfies Engine;
