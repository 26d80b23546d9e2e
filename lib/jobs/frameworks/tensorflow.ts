import { joinAddress } from "../../support/system/addresses.js";
import { choiceOf, integerFrom } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import type { FrameworkWrapper, Place } from "./wrapper.js";

export interface TensorflowOptions {
  /** How many of `numProcesses` are parameter servers. They are the last ranks. The default is 0. */
  numPs?: number;
  /**
   * The processes whose success ends the job. Under ParameterServerStrategy the workers only serve, so say
   * `"chief"`.
   */
  endsWith?: "workers" | "chief";
}

function tfConfig({ peers, role, roleRank }: Place): string {
  const cluster: Record<string, string[]> = {};
  for (const peer of peers) (cluster[peer.role] ??= []).push(joinAddress(peer.address, peer.port!));
  return JSON.stringify({ cluster, task: { type: role, index: roleRank } });
}

/** Gives each process its TF_CONFIG. Rank 0 is the chief, and then come the workers and the parameter servers. */
export function tensorflow(options: TensorflowOptions = {}): FrameworkWrapper {
  readOptions("tensorflow()", options, {
    numPs: integerFrom(0),
    endsWith: choiceOf(["workers", "chief"]),
  });
  const { numPs = 0, endsWith } = options;
  return {
    name: "tensorflow",
    needsPorts: true,
    roles(numProcesses) {
      if (numProcesses <= numPs) {
        throw new RangeError(
          `numProcesses counts the chief and the parameter servers, so with numPs ${numPs} ` +
            `it must be at least ${numPs + 1}, not ${numProcesses}.`,
        );
      }
      return [
        { name: "chief", count: 1 },
        { name: "worker", count: numProcesses - numPs - 1, isService: endsWith === "chief" },
        { name: "ps", count: numPs, isService: true, cpuOnly: true },
      ];
    },
    command: (place, entry) => ({
      argv: entry.argv,
      env: { TF_CONFIG: tfConfig(place), ...(place.device === "cpu" && { CUDA_VISIBLE_DEVICES: "" }) },
    }),
  };
}
