/** The agent's side of `standbyRanks`. python/torch_distributor/_standby.py is the other, and says how a standby works. */
import type { ProcessSpec } from "../../protocol/messages.js";
import { type RankReply, Variable } from "../../protocol/rank.js";
import { openOutputs } from "./pipes.js";
import { sendSignal } from "./process-family.js";
import { type Launch, RankChild, RUN_VARIABLES } from "./rank-child.js";

/** A standby starts this long after its rank's last import began, so that it does not slow the rank's own start. */
const START_DELAY_MS = 5000;

/**
 * What may differ between attempts, even if an elastic job's nodes change. PyTorch reads none of these while it is
 * imported. Our hook there asks whether RANK is 0, which never changes.
 */
const VARIABLES = [
  ...RUN_VARIABLES,
  "CROSS_RANK",
  "CROSS_SIZE",
  "GROUP_RANK",
  "GROUP_WORLD_SIZE",
  "MASTER_ADDR",
  "RANK",
  "ROLE_RANK",
  "ROLE_WORLD_SIZE",
  "WORLD_SIZE",
  Variable.statusRank,
];

/** Python processes that have imported PyTorch, one for each of this host's ranks, and wait to take their places. */
export class Standbys {
  readonly #workspace: string;
  /** These two by local rank. */
  readonly #timers = new Map<number, NodeJS.Timeout>();
  readonly #waiting = new Map<number, RankChild>();
  /** By pid. A standby may become a rank while it is still importing, and so ask only afterwards. */
  readonly #replies = new Map<number, Promise<RankReply>>();

  constructor(workspace: string) {
    this.#workspace = workspace;
  }

  /** Answers `wants-standby`. One that the rank has asked for earlier lacks an import, and is replaced. */
  prepare(spec: ProcessSpec, launch: Launch, imports: string): void {
    clearTimeout(this.#timers.get(spec.localRank));
    const timer = setTimeout(() => {
      void this.#kill(spec.localRank);
      try {
        this.#start(spec, launch, imports);
      } catch {
        // The host may be short of memory or processes. Training goes on, and a restart starts a new process.
      }
    }, START_DELAY_MS);
    this.#timers.set(spec.localRank, timer);
  }

  /** Answers `standing-by`. */
  async replyTo(pid: number): Promise<RankReply> {
    return (await this.#replies.get(pid)) ?? {};
  }

  /** Whether this process group is a standby's, and so outlasts the attempt. */
  hasGroup(group: number): boolean {
    return [...this.#waiting.values()].some(({ pid }) => pid === group);
  }

  /** The standby of this rank, if it would do in place of a new process. It is the caller's from now on. */
  take({ localRank }: ProcessSpec, launch: Launch): RankChild | undefined {
    const child = this.#waiting.get(localRank);
    if (!child?.fits(launch)) return undefined;
    this.#waiting.delete(localRank);
    return child;
  }

  /** Resolves when none is left, and none is about to start. */
  async clear(): Promise<void> {
    for (const timer of this.#timers.values()) clearTimeout(timer);
    await Promise.all(Array.from(this.#waiting.keys(), (localRank) => this.#kill(localRank)));
  }

  #start(spec: ProcessSpec, launch: Launch, imports: string): void {
    // The rank's own start has told the user if there are no terminals.
    const [pipes] = openOutputs(this.#workspace, [spec], () => {});
    const child = new RankChild(launch, pipes!, {
      changeable: VARIABLES,
      ownEnv: { [Variable.standby]: imports },
    });
    const { pid } = child;
    if (pid === undefined) return child.closeOutputs();
    this.#waiting.set(spec.localRank, child);
    this.#replies.set(pid, child.idle());
    void child.exited.then(() => this.#replies.delete(pid));
  }

  async #kill(localRank: number): Promise<void> {
    const child = this.#waiting.get(localRank);
    if (!child) return;
    this.#waiting.delete(localRank);
    if (child.isRunning) sendSignal(-child.pid!, "SIGKILL");
    child.closeOutputs();
    await child.exited;
  }
}
