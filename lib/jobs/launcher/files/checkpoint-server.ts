import type { AgentChannel, CheckpointRequest } from "../../../protocol/messages.js";
import type { RemoteHost } from "../../hosts/driver/remote-host.js";
import { listFiles } from "../../link/transfer/index.js";
import type { JobFiles } from "./job-files.js";

/**
 * Uses the job's store for a host that does not reach the storage. Returns the agent's channel without its
 * `checkpoint` events, which are answered in the background, so that logs and exits keep coming during a long transfer.
 */
export function serveCheckpoints(agent: AgentChannel, remote: RemoteHost, job: JobFiles): AgentChannel {
  let attempt = new AbortController();
  /** By draft. A transfer that still runs when its draft is discarded is one that the agent gave up on. */
  const transfers = new Map<string, AbortController>();

  async function answer(request: CheckpointRequest, ended: AbortSignal): Promise<unknown> {
    const store = await job.checkpoints;
    switch (request.type) {
      case "create":
        return store.createDraft(request.attempt, request.id);
      case "add": {
        const { draft, rank, folder } = request;
        if (!transfers.has(draft.id)) transfers.set(draft.id, new AbortController());
        const signal = AbortSignal.any([transfers.get(draft.id)!.signal, ended]);
        return store.addFiles(
          draft,
          rank,
          (into) => remote.get(folder, into, { checkpoint: true, signal }),
          signal,
        );
      }
      case "done":
        transfers.delete(request.draft.id);
        return store.markDone(request.draft, request.firstRank, request.lastRank);
      case "progress":
        return store.progress(request.attempt, request.id);
      case "commit": {
        const { draft, score, announce } = request;
        transfers.delete(draft.id);
        return store.commit(draft, { score: score === undefined ? undefined : Number(score), announce });
      }
      case "discard":
        transfers.get(request.draft.id)?.abort();
        transfers.delete(request.draft.id);
        return store.discard(request.draft);
      case "latest":
        return store.latest();
      case "open": {
        const files = await listFiles(await job.openCheckpoint(request.name));
        return remote.put(files, { checkpoint: true, into: request.into, signal: ended });
      }
    }
  }

  function stopTransfers(): void {
    attempt.abort(new Error("the ranks have ended"));
    attempt = new AbortController();
    transfers.clear();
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
        void answer(event.request, attempt.signal).then(
          (value) => agent.send({ type: "reply", id: event.id, value }),
          (error: Error) => agent.send({ type: "reply", id: event.id, error: error.message }),
        );
      }
    },
  };
}
