import type { ErrorRecord } from "../../protocol/error-file.js";
import type { ProcessSpec } from "../../protocol/messages.js";
import type { RankReply } from "../../protocol/rank.js";
import { createPipes } from "./pipes.js";
import { ProcessFamily, sendSignal } from "./process-family.js";
import { RankChild } from "./rank-child.js";
import { launchOf, RankProcess, type RankSettings } from "./rank-process.js";

export interface HostAttemptSettings extends Omit<RankSettings, "onLogError"> {
  workspace: string;
  shutdownTimeoutMs: number;
}

/**
 * One run of this host's ranks, from their start until the last of their descendants is gone. Under `reuseRanks` it
 * may instead finish with all of them idle. They then stay until the next attempt takes them over, or until `end()`.
 */
export class HostAttempt {
  /** Resolves once the `finished` event is sent. */
  finished: Promise<void> = Promise.resolve();
  /** The ranks that have exited with 0. */
  readonly finishedRanks: number[] = [];

  readonly #settings: HostAttemptSettings & RankSettings;
  #family: ProcessFamily;
  readonly #ranks: RankProcess[] = [];
  #numKept = 0;
  #hasLostLogs = false;
  #killAt = Infinity;
  #killTimer?: NodeJS.Timeout;

  constructor(settings: HostAttemptSettings) {
    this.#settings = { ...settings, onLogError: (...failure) => this.#onLogError(...failure) };
    this.#family = new ProcessFamily(settings.workspace);
  }

  get hasIdleRanks(): boolean {
    return this.#allKept && this.#ranks.every(({ child }) => child.isIdle);
  }

  /** Whether the idle processes of `last` would do in place of new ones. */
  canReuse(last: HostAttempt, specs: ProcessSpec[]): boolean {
    const fits = ({ child }: RankProcess, index: number) =>
      child.fits(launchOf(specs[index]!, this.#settings));
    return last.#allKept && last.#ranks.length === specs.length && last.#ranks.every(fits);
  }

  /** Starts new processes, or takes over those of `last`. */
  start(specs: ProcessSpec[], last?: HostAttempt): void {
    const settings = this.#settings;
    const pipes = last ? [] : createPipes(settings.workspace, 2 * specs.length);
    if (last) this.#family = last.#family;
    try {
      for (const [index, spec] of specs.entries()) {
        const launch = launchOf(spec, settings);
        const idle = last && last.#ranks[index]!.child;
        const rank = new RankProcess(spec, settings, () => idle ?? new RankChild(launch, pipes.splice(0, 2)));
        idle?.resume(launch);
        this.#ranks.push(rank);
        if (rank.child.pid !== undefined) this.#family.addGroup(rank.child.pid);
        void rank.ended.then(({ exitCode }) => {
          if (exitCode === 0) this.finishedRanks.push(spec.rank);
          this.#family.forgetEmptyGroups();
        });
      }
    } catch (error) {
      this.#stopAll("SIGKILL");
      throw error;
    }
    this.finished = this.#finish();
  }

  /** Does nothing once all ranks are idle. */
  stop(signal: NodeJS.Signals): void {
    if (!this.#allKept) this.#stopAll(signal);
  }

  /** Stops the ranks, idle ones too, and resolves when nothing of them is left. */
  async end(): Promise<void> {
    const wereKept = this.#allKept;
    this.#stopAll("SIGTERM");
    await this.finished;
    if (wereKept) await this.#cleanUp();
  }

  signal(signal: NodeJS.Signals): void {
    for (const rank of this.#ranks) rank.signal(signal);
  }

  /**
   * Answers a `returned` request. A rank that was told to stop is not kept, and nor is one under a wrapper's shell,
   * which waits for it to exit.
   */
  async keep(pid: number): Promise<RankReply> {
    const rank = this.#ranks.find(({ child }) => child.pid === pid);
    if (!rank?.child.canIdle || this.#killAt !== Infinity) return {};
    this.#numKept++;
    return rank.keep();
  }

  expectExit(pid: number, exitCode: number): void {
    this.#ranks.find(({ child }) => child.pid === pid)?.child.expectExit(exitCode);
  }

  recordError(errorFile: string, error: ErrorRecord): void {
    this.#ranks.find((rank) => rank.errorFile === errorFile)?.recordError(error);
  }

  get #allKept(): boolean {
    return this.#numKept > 0 && this.#numKept === this.#ranks.length && this.#killAt === Infinity;
  }

  /** The first call starts the shutdown timeout. After that, only SIGKILL has any effect. */
  #stopAll(signal: NodeJS.Signals): void {
    const kill = signal === "SIGKILL";
    if (this.#killAt !== Infinity && !kill) return;
    const graceMs = kill ? 0 : this.#settings.shutdownTimeoutMs;
    this.#killAt = Math.min(this.#killAt, performance.now() + graceMs);
    clearTimeout(this.#killTimer);
    if (!kill) this.#killTimer = setTimeout(() => this.#stopAll("SIGKILL"), graceMs);
    for (const { child } of this.#ranks) child.dismiss();

    // A rank that has announced its exit is not signalled, or it would lose its exit code. Its children are, afterwards.
    const spared = kill ? [] : this.#ranks.filter(({ child }) => child.isExiting);
    for (const rank of this.#ranks) if (!spared.includes(rank)) rank.noteStopSignal(signal);
    const groups = spared.map(({ child }) => child.pid!);
    this.#family.signal(signal, groups);
    for (const { child } of spared) void child.exited.then(() => sendSignal(-child.pid!, signal));
  }

  /** Said once, since a full disk fails every rank's files. */
  #onLogError(path: string, { message }: Error): void {
    if (this.#hasLostLogs) return;
    this.#hasLostLogs = true;
    void this.#settings.send({
      type: "notice",
      message: `The job goes on, but its log files are incomplete: ${path} could not be written (${message}).`,
    });
  }

  async #finish(): Promise<void> {
    await Promise.all(this.#ranks.map((rank) => rank.reported));
    if (!this.#allKept) await this.#cleanUp();
    await this.#settings.send({ type: "finished" });
  }

  async #cleanUp(): Promise<void> {
    this.#stopAll("SIGTERM");
    await this.#family.gone(() => this.#killAt);
    clearTimeout(this.#killTimer);
    await Promise.all(this.#ranks.map((rank) => rank.closeOutput()));
  }
}
