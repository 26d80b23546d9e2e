/** How an agent gets at the job's store: in its own process if it reaches the storage, and otherwise through the driver. */
import { basename } from "node:path";
import type { CheckpointRequest, Draft, DraftProgress } from "../../protocol/messages.js";
import { unlessAborted } from "../../support/system/abort.js";

/** See `CheckpointStore`, which is one. */
export interface StoreAccess {
  createDraft(attempt: string, id: string): Promise<Draft>;
  addFiles(draft: Draft, rank: number, folder: string, signal: AbortSignal): Promise<void>;
  markDone(draft: Draft, firstRank: number, lastRank: number): Promise<void>;
  progress(attempt: string, id: string): Promise<DraftProgress>;
  commit(draft: Draft, options: { score?: number; announce?: boolean }): Promise<string>;
  discard(draft: Draft): Promise<void>;
  latest(): Promise<string | undefined>;
  /** `spare` is a folder at the top of the workspace. */
  open(name: string, spare: string): Promise<string>;
}

/** `ask` sends a request to the driver, and resolves to the value of its reply. */
export function throughDriver(ask: <Value>(request: CheckpointRequest) => Promise<Value>): StoreAccess {
  return {
    createDraft: (attempt, id) => ask({ type: "create", attempt, id }),
    addFiles: (draft, rank, folder, signal) =>
      unlessAborted(ask({ type: "add", draft, rank, folder }), signal),
    markDone: (draft, firstRank, lastRank) => ask({ type: "done", draft, firstRank, lastRank }),
    progress: (attempt, id) => ask({ type: "progress", attempt, id }),
    // As text, since JSON has no infinities.
    commit: (draft, { score, announce }) =>
      ask({ type: "commit", draft, score: score?.toString(), announce }),
    discard: (draft) => ask({ type: "discard", draft }),
    latest: () => ask({ type: "latest" }),
    open: (name, spare) => ask({ type: "open", name, into: basename(spare) }).then(() => spare),
  };
}
