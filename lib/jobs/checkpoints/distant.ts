import { connect } from "node:net";
import { onAbort } from "../../support/system/abort.js";
import { streamChannel } from "../../protocol/channel.js";
import type { RankReply, RankRequest } from "../../protocol/rank.js";
import type { Checkpoints } from "./store.js";

/** Checkpoints that another process looks after. It takes the ranks' own requests, on a Unix socket. */
export function checkpointsAt(path: string): Checkpoints {
  async function ask(request: RankRequest, signal?: AbortSignal): Promise<string | undefined> {
    const keeper = streamChannel<RankRequest, RankReply>(connect(path));
    using _ = onAbort(signal, () => keeper.close());
    try {
      await keeper.send(request);
      const { checkpoint, error } = await keeper.receive();
      if (error !== undefined) throw new Error(error);
      return checkpoint;
    } finally {
      keeper.close();
    }
  }

  return {
    latest: () => ask({ type: "get-checkpoint" }),
    commit: async (checkpoint, signal) =>
      (await ask({ type: "report", rank: 0, metrics: "{}", checkpoint }, signal))!,
    // The keeper answers in turn.
    idle: async () => {},
  };
}
