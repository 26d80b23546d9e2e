// The checks of what only some jobs need. They look at this host, and contact no other.
import { execFile } from "node:child_process";
import { existsSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { findProgram } from "../../support/system/programs.js";
import { packageRoot, readManifest } from "../../support/system/package.js";
import { findPackage } from "../../payload/project.js";
import { type Finding, note, ok } from "./finding.js";

// Importing torch would take seconds.
const DESCRIBE_PYTHON = `
import importlib.metadata as m, platform
print(platform.python_version(), *(d.version for d in m.distributions(name="torch")))`;

export async function checkPython(): Promise<Finding> {
  const python = process.env.PYTHON_EXEC || "python3";
  const answer = await promisify(execFile)(python, ["-c", DESCRIBE_PYTHON], { timeout: 60_000 }).catch(
    () => {},
  );
  if (!answer) {
    return note(
      "Python",
      `${python} does not run`,
      "For Python ranks, install Python 3, or name it in PYTHON_EXEC.",
    );
  }
  const [version, torch] = answer.stdout.trim().split(" ");
  if (torch) return ok("Python", `${python} is ${version}, with PyTorch ${torch}`);
  const fix = `For Python ranks, run \`${python} -m pip install torch\`, or name another Python in PYTHON_EXEC.`;
  return note("Python", `${python} is ${version}, without PyTorch`, fix);
}

const engines = [
  { name: "Slurm", program: "srun", how: "start from a login node of the cluster" },
  { name: "MPI", program: "mpirun", how: "install Open MPI or MPICH" },
  {
    name: "Spark",
    program: "spark-submit",
    home: "SPARK_HOME",
    how: "set SPARK_HOME, or run `pip install pyspark`",
  },
  { name: "Kubernetes", program: "kubectl", how: "install kubectl" },
];

export function checkEngines(): Finding[] {
  return engines.map(({ name, program, home, how }) => {
    const folder = home && process.env[home];
    const path = folder ? join(folder, "bin", program) : findProgram(program);
    if (path && existsSync(path)) return ok(name, path);
    return note(
      name,
      `no ${program} ${folder ? `in ${folder}/bin` : "on the PATH"}`,
      `To run on ${name}, ${how}.`,
    );
  });
}

export function checkOptionalPackages(): Finding {
  const names = Object.keys(readManifest().peerDependencies);
  const missing = names.filter((name) => !findPackage(name, join(packageRoot, "package.json")));
  if (missing.length === 0) return ok("Optional packages", names.join(", "));
  const fix = "A feature that needs one says so. `npm install` it then.";
  return note("Optional packages", `not installed: ${missing.join(", ")}`, fix);
}

/** Docker gives a container 64 MiB. */
const ROOMY_SHM_MIB = 256;

export function checkSharedMemory(): Finding {
  const { bavail, bsize } = existsSync("/dev/shm") ? statfsSync("/dev/shm") : { bavail: 0, bsize: 0 };
  const freeMib = Math.floor((bavail * bsize) / 2 ** 20);
  const detail = `${freeMib} MiB free in /dev/shm`;
  if (freeMib >= ROOMY_SHM_MIB) return ok("Shared memory", detail);
  const fix =
    "Our shm backend takes none, but NCCL and Python's DataLoader do. In Docker, pass --shm-size=1g.";
  return note("Shared memory", detail, fix);
}
