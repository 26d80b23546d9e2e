import { aptInstall } from "../install/apt.js";
import type { Engine } from "../install/engine.js";

export default {
  neededFor: ["test"],
  provide: () => aptInstall("slurmctld", "slurmd", "slurm-client", "munge"),
} satisfies Engine;
