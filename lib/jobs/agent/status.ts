import type { RankActivity } from "../../protocol/messages.js";
import type { RankReply, RankRequest } from "../../protocol/rank.js";

/** Longer than a Node rank waits for its own stack. Python cannot answer while native code holds its lock. */
const ANSWER_TIMEOUT_MS = 1500;

/** Asks ranks what they are doing. Each has a thread whose `status` request stays open until we have a question. */
export class RankStatuses {
  readonly #open = new Map<number, (reply: RankReply) => void>();
  readonly #awaited = new Map<number, (activity?: RankActivity) => void>();
  #lastQuestion: Promise<unknown> = Promise.resolve();

  hold({ rank, activity }: Extract<RankRequest, { type: "status" }>): Promise<RankReply> {
    if (activity) this.#awaited.get(rank)?.(activity);
    return new Promise((resolve) => this.#open.set(rank, resolve));
  }

  /** An answer for each rank, or `undefined`. Questions take turns, since a thread can hear only one at a time. */
  ask(ranks: number[], wantsStack: boolean): Promise<(RankActivity | undefined)[]> {
    const answers = this.#lastQuestion.then(() =>
      Promise.all(ranks.map((rank) => this.#askRank(rank, wantsStack))),
    );
    this.#lastQuestion = answers;
    return answers;
  }

  async #askRank(rank: number, wantsStack: boolean): Promise<RankActivity | undefined> {
    const reply = this.#open.get(rank);
    if (!reply) return undefined;
    this.#open.delete(rank);
    let timer: NodeJS.Timeout | undefined;
    const activity = await new Promise<RankActivity | undefined>((resolve) => {
      this.#awaited.set(rank, resolve);
      timer = setTimeout(resolve, ANSWER_TIMEOUT_MS, undefined).unref();
      reply({ wantsStack });
    });
    clearTimeout(timer);
    this.#awaited.delete(rank);
    return activity;
  }
}
