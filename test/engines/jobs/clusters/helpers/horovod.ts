import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const pythonPath = join(process.env.TORCH_DISTRIBUTOR_TEST_HOROVOD_BIN ?? "/absent", "python");

export const hasHorovod = existsSync(pythonPath);
/** Our hosts have one kernel, so MPICH's UCX would take them for one machine and try shared memory. */
export const HOROVOD = { framework: "horovod", pythonPath, env: { UCX_TLS: "tcp,self" } };
export const MPICH = join(dirname(pythonPath), "mpirun");
export const HOROVOD_SCRIPT = fileURLToPath(new URL("horovod_sum.py", import.meta.url));
