import { integerFrom } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import type { FrameworkWrapper, Place } from "./wrapper.js";

export interface MxnetOptions {
  /** How many of `numProcesses` are parameter servers. The default is 1. */
  numServers?: number;
}

function dmlcVariables({ peers, rank, role, roleRank }: Place): Record<string, string | undefined> {
  const withRole = (name: string) => peers.filter((peer) => peer.role === name);
  const scheduler = withRole("scheduler")[0]!;
  return {
    DMLC_ROLE: role,
    DMLC_NUM_WORKER: `${withRole("worker").length}`,
    DMLC_NUM_SERVER: `${withRole("server").length}`,
    DMLC_PS_ROOT_URI: scheduler.address,
    DMLC_PS_ROOT_PORT: `${scheduler.port}`,
    // Left to itself, a process offers its peers the address of its host's first interface.
    DMLC_NODE_HOST: peers[rank]!.address,
    DMLC_WORKER_ID: role === "worker" ? `${roleRank}` : undefined,
    DMLC_SERVER_ID: role === "server" ? `${roleRank}` : undefined,
  };
}

/** Gives each process its DMLC variables. The workers come first, then the servers, and last the scheduler. */
export function mxnet(options: MxnetOptions = {}): FrameworkWrapper {
  readOptions("mxnet()", options, { numServers: integerFrom(1) });
  const { numServers = 1 } = options;
  return {
    name: "mxnet",
    needsPorts: true,
    roles(numProcesses) {
      if (numProcesses < numServers + 2) {
        throw new RangeError(
          `numProcesses counts MXNet's workers, servers and scheduler, so with numServers ${numServers} ` +
            `it must be at least ${numServers + 2}, not ${numProcesses}.`,
        );
      }
      return [
        { name: "worker", count: numProcesses - numServers - 1 },
        { name: "server", count: numServers, isService: true, cpuOnly: true },
        { name: "scheduler", count: 1, isService: true, cpuOnly: true },
      ];
    },
    command: (place, entry) => ({ argv: entry.argv, env: dmlcVariables(place) }),
  };
}
