import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Host } from "../../clusters/cluster.js";
import type { HostFiles } from "./host-files.js";
import type { JobFiles } from "./job-files.js";

/** For an agent on the driver's own machine. It uses the project, the log folder and the checkpoints in place. */
export function localFiles({ agent }: Host, job: JobFiles): HostFiles {
  return {
    settings: job.plan.host,
    agent,
    async deliver(info) {
      for (const [path, content] of job.generated) {
        await mkdir(join(info.workspace, dirname(path)), { recursive: true });
        await writeFile(join(info.workspace, path), content);
      }
      return info;
    },
    fetch: async (file) => file,
    collect: async () => {},
  };
}
