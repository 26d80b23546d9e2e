import type { Host } from "../../clusters/cluster.js";
import type { RemoteHost } from "../../hosts/driver/remote-host.js";
import { serveCheckpoints } from "./checkpoint-server.js";
import type { HostFiles } from "./host-files.js";
import type { JobFiles } from "./job-files.js";

/** For a node that runs the command itself. It has its own settings and files, so only checkpoints travel. */
export function nodeFiles({ agent }: Host, remote: RemoteHost, job: JobFiles): HostFiles {
  return {
    settings: { cwd: "", env: {}, shutdownTimeoutMs: 0 },
    agent: serveCheckpoints(agent, remote, job),
    reusable: [],
    isOutdated: async () => false,
    deliver: async (info) => info,
    fetch: async (file) => file,
    collect: async () => {},
  };
}
