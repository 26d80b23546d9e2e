import { quiet } from "./sandbox.js";

/** A distributor whose `srun` is a stand-in: a shell script, which finds the agent's command in "$@". */
export function onStandInSlurm(sandbox, script, options) {
  const program = sandbox.write(
    "srun",
    `#!/bin/bash\nwhile [ "$1" != /bin/sh ]; do shift; done\n${script}\n`,
  );
  return quiet({ cluster: { kind: "slurm", program, driverAddress: "127.0.0.1" }, ...options });
}
