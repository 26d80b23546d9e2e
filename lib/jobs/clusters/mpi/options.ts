import { invalidArgument } from "../../../support/validation/arguments.js";
import { type Check, checkWords } from "../../../support/validation/checks.js";
import { checkPath } from "../../../support/validation/path.js";
import { ENGINE_CHECKS, type EngineOptions } from "../submitted/options.js";

export const HOST_NAME = /^\w[\w.@-]*$/;

/** Runs Open MPI's or MPICH's `mpirun`. With no hosts, that uses its scheduler's allocation, or else this host. */
export interface MpiOptions extends EngineOptions {
  kind: "mpi";
  /** Names or addresses. Ranks fill them in order, but Open MPI puts the driver's own host first. */
  hosts?: readonly string[];
  /** In place of `hosts`, a file with lines such as `node0 slots=4` or `node0:4`. Ranks fill its slots in order. */
  hostfile?: string;
}

export const MPI_CHECKS: Record<Exclude<keyof MpiOptions, "kind">, Check> = {
  ...ENGINE_CHECKS,
  hosts(name, value) {
    checkWords(name, value);
    const hosts = value as string[];
    if (hosts.length === 0 || !hosts.every((host) => HOST_NAME.test(host)))
      throw invalidArgument(
        name,
        "names or IPv4 addresses, without slots, which processesPerNode gives",
        value,
      );
  },
  hostfile: checkPath,
};
