import type { FrameworkWrapper } from "./wrapper.js";

/**
 * Horovod under MPI, from which it learns all that it needs. Each rank takes over the MPI identity of a process that
 * mpirun started.
 */
export function horovod(): FrameworkWrapper {
  return {
    name: "horovod",
    needsMpi: true,
    command: (_, entry) => ({ argv: entry.argv, env: { HOROVOD_CONTROLLER: "mpi" } }),
  };
}
