import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { writeError } from "../../../support/records/atomic.js";
import type { Host } from "../../clusters/cluster.js";
import { TrainingError } from "../training-error.js";
import type { HostFiles } from "./host-files.js";
import type { JobFiles } from "./job-files.js";

/** For an agent on the driver's own machine. It uses the project, the log folder and the checkpoints in place. */
export function localFiles({ agent }: Host, job: JobFiles): HostFiles {
  return {
    settings: job.plan.host,
    agent,
    reusable: [],
    isOutdated: async () => false,
    async deliver(info) {
      job.localWorkspace = info.workspace;
      for (const [path, content] of job.generated) {
        const file = join(info.workspace, path);
        try {
          await mkdir(dirname(file), { recursive: true });
          await writeFile(file, content);
        } catch (cause) {
          const advice =
            (cause as NodeJS.ErrnoException).code === "ENOSPC"
              ? " Set TMPDIR to a folder with more room."
              : "";
          throw new TrainingError("failed", `${writeError(file, cause).message}.${advice}`, { cause });
        }
      }
      return info;
    },
    fetch: async (file) => file,
    collect: async () => {},
  };
}
