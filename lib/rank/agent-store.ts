/** What a Node rank knows of the store that an agent serves. python/torch_distributor/_store.py is its twin. */
import { Server } from "node:net";
import { agentStoreIn, Variable } from "../protocol/rank.js";
import { askAgent } from "./agent-link.js";

/** Whether a launcher, ours or torchrun, already serves a store on this port. */
export function launcherServes(port: number): boolean {
  const { TORCHELASTIC_USE_AGENT_STORE, MASTER_PORT } = process.env;
  return (
    TORCHELASTIC_USE_AGENT_STORE === "True" &&
    port === (agentStoreIn(process.env)?.port ?? Number(MASTER_PORT))
  );
}

/**
 * Rank 0 may put a server of its own on the master port. If it does so before any rank has used the store, the agent
 * gives the port up, and a store that is wanted later is rank 0's to serve.
 */
export function takeMasterPortOnListen(): void {
  if (process.env.RANK !== "0" || !agentStoreIn(process.env)) return;
  Server.prototype.listen = new Proxy(Reflect.get(Server.prototype, "listen"), {
    apply(listen, server, args: ({ port?: unknown } | undefined)[]) {
      const isMasterPort = Number(args[0]?.port ?? args[0]) === agentStoreIn(process.env)?.port;
      if (isMasterPort && askAgent({ type: "release-port" }).released) {
        process.env.TORCHELASTIC_USE_AGENT_STORE = "False";
        delete process.env[Variable.store];
      }
      return Reflect.apply(listen, server, args) as Server;
    },
  });
}
