import type { FrameworkWrapper } from "./wrapper.js";

/** Horovod under MPI, from which it learns all that it needs. Each rank is started in an MPI process's place. */
export function horovod(): FrameworkWrapper {
  return {
    name: "horovod",
    needsMpi: true,
    command: (_, entry) => ({ argv: entry.argv, env: { HOROVOD_CONTROLLER: "mpi" } }),
  };
}
