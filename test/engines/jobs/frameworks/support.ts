import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

const pythonPath = process.env.TORCH_DISTRIBUTOR_TEST_TENSORFLOW_PYTHON ?? "";

export const hasTensorflow = existsSync(pythonPath);
/** The variable keeps it from looking for Google's cloud. */
export const TENSORFLOW = { framework: "tensorflow", pythonPath, env: { NO_GCE_CHECK: "true" } };
export const TENSORFLOW_SCRIPT = fileURLToPath(new URL("tensorflow_sum.py", import.meta.url));
