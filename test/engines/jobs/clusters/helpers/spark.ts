import { existsSync } from "node:fs";

export const SPARK_HOME = process.env.TORCH_DISTRIBUTOR_TEST_SPARK_HOME ?? "";
/** It has pyarrow and pandas, and no PyTorch. */
export const sparkPython = process.env.TORCH_DISTRIBUTOR_TEST_SPARK_PYTHON ?? "";
export const hasSpark = [SPARK_HOME, sparkPython].every(existsSync);

export const sparkEnvironment = ({ disk }) => ({
  SPARK_HOME,
  PYSPARK_PYTHON: sparkPython,
  // Each job starts three JVMs, and these flags halve what that costs.
  JAVA_TOOL_OPTIONS: `-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.io.tmpdir=${disk}/tmp`,
});
