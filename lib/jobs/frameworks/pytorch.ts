import type { FrameworkWrapper, Place } from "./wrapper.js";

function torchrunVariables(place: Place): Record<string, string> {
  const variables = {
    RANK: place.rank,
    LOCAL_RANK: place.localRank,
    WORLD_SIZE: place.worldSize,
    LOCAL_WORLD_SIZE: place.localWorldSize,
    GROUP_RANK: place.nodeRank,
    GROUP_WORLD_SIZE: place.numNodes,
    ROLE_NAME: place.role,
    ROLE_RANK: place.roleRank,
    ROLE_WORLD_SIZE: place.peers.filter(({ role }) => role === place.role).length,
    MASTER_ADDR: place.masterAddr,
    MASTER_PORT: place.masterPort,
    TORCHELASTIC_RESTART_COUNT: place.restartCount,
    TORCHELASTIC_MAX_RESTARTS: place.maxRestarts,
    TORCHELASTIC_RUN_ID: place.runId,
    TORCHELASTIC_USE_AGENT_STORE: "True",
  };
  return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, String(value)]));
}

/** The default wrapper: the entry's own command, with torchrun's variables. A wrapper of your own can build on it. */
export function pytorch(): FrameworkWrapper {
  return {
    name: "pytorch",
    command: (place, entry) => ({ argv: entry.argv, env: torchrunVariables(place) }),
  };
}
