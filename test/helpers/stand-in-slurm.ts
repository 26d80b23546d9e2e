import { quiet } from "./sandbox.js";

/** A cluster whose `srun` is a stand-in: a shell script, which finds the agent's command in "$@" and its flags in $FLAGS. */
export function standInSlurm(sandbox, script) {
  const program = sandbox.write(
    "srun",
    `#!/bin/bash\nwhile [ "$1" != /bin/sh ]; do FLAGS+=" $1"; shift; done\n${script}\n`,
  );
  return { kind: "slurm", program, driverAddress: "127.0.0.1" };
}

export const onStandInSlurm = (sandbox, script, options) =>
  quiet({ cluster: standInSlurm(sandbox, script), ...options });
