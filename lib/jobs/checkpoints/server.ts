import type { AgentChannel, CheckpointRequest } from "../../protocol/messages.js";
import type { CheckpointStore } from "./store.js";

/** Copies a folder's contents between the driver and one host. */
export interface FolderTransfers {
  fromHost(hostFolder: string, folder: string, signal: AbortSignal): Promise<unknown>;
  /** `into` is relative to the host's workspace. */
  toHost(folder: string, into: string, signal: AbortSignal): Promise<unknown>;
}

/**
 * The driver's side, on a cluster. Returns the agent's channel without its `checkpoint` events, which are answered
 * in the background, so that logs and exits keep coming during a long transfer.
 */
export function serveCheckpoints(
  agent: AgentChannel,
  store: () => CheckpointStore,
  transfers: FolderTransfers,
): AgentChannel {
  let attempt = new AbortController();
  let drafting: AbortController | undefined;
  let draft: string | undefined;

  async function answer(request: CheckpointRequest): Promise<string | undefined> {
    switch (request.type) {
      case "draft": {
        // The agent commits one at a time, so an earlier transfer that still runs is one that it gave up on.
        drafting?.abort();
        drafting = new AbortController();
        const signal = AbortSignal.any([drafting.signal, attempt.signal]);
        draft = await store().writeDraft((folder) => transfers.fromHost(request.folder, folder, signal));
        return undefined;
      }
      case "commit":
        return store().commitDraft(draft!);
      case "latest": {
        const { signal } = attempt;
        const latest = await store().latest();
        if (latest !== undefined && latest !== request.has)
          await transfers.toHost(latest, request.into, signal);
        return latest;
      }
    }
  }

  function stopTransfers(): void {
    attempt.abort(new Error("the ranks have ended"));
    attempt = new AbortController();
  }

  return {
    send: (command) => agent.send(command),
    close() {
      stopTransfers();
      agent.close();
    },
    async receive() {
      for (;;) {
        const event = await agent.receive();
        if (event.type === "finished") stopTransfers();
        if (event.type !== "checkpoint") return event;
        void answer(event.request).then(
          (checkpoint) => agent.send({ type: "reply", id: event.id, checkpoint }),
          (error: Error) => agent.send({ type: "reply", id: event.id, error: error.message }),
        );
      }
    },
  };
}
