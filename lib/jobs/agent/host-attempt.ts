import type { ErrorRecord } from "../../protocol/error-file.js";
import type { ProcessSpec, StopSignals, TerminalSize } from "../../protocol/messages.js";
import type { RankReply } from "../../protocol/rank.js";
import { incompleteLogs } from "./log-file.js";
import { openOutputs } from "./pipes.js";
import { ProcessFamily } from "./process-family.js";
import { RankChild } from "./rank-child.js";
import { launchOf, RankProcess, type RankSettings } from "./rank-process.js";
import { ranksHaveGot } from "./signals.js";
import type { Standbys } from "./standbys.js";

export interface HostAttemptSettings extends Omit<RankSettings, "onLogError"> {
  workspace: string;
  shutdownTimeoutMs: number;
  standbys: Standbys;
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
    this.#family = new ProcessFamily(settings.workspace, (group) => settings.standbys.hasGroup(group));
  }

  get hasIdleRanks(): boolean {
    return this.#allKept && this.#ranks.every(({ child }) => child.isIdle);
  }

  get runningRanks(): { rank: number; pid: number }[] {
    return this.#ranks.flatMap(({ rank, child, isRunning }) =>
      isRunning && child.pid !== undefined ? { rank, pid: child.pid } : [],
    );
  }

  /** Whether the idle processes of `last` would do in place of new ones. */
  canReuse(last: HostAttempt, specs: ProcessSpec[]): boolean {
    const fits = ({ child }: RankProcess, index: number) =>
      child.fits(launchOf(specs[index]!, this.#settings));
    return last.#allKept && last.#ranks.length === specs.length && last.#ranks.every(fits);
  }

  /** Takes over the processes of `last`, or else standbys, and starts new ones for the rest. */
  start(specs: ProcessSpec[], last?: HostAttempt): void {
    const settings = this.#settings;
    const { standbys, workspace } = settings;
    const launches = specs.map((spec) => launchOf(spec, settings));
    for (const launch of launches) standbys.warnIfImpossible(launch);
    const idle = last
      ? last.#ranks.map(({ child }) => child)
      : specs.map((spec, index) => standbys.take(spec, launches[index]!));
    // Those that are left were not ready, or no longer fit. Each rank asks for its next one.
    void standbys.clear();
    const fresh = specs.filter((_, index) => !idle[index]);
    const pipes = openOutputs(workspace, fresh, this.#onNoTerminal);
    if (last) this.#family = last.#family;
    try {
      for (const [index, spec] of specs.entries()) {
        const launch = launches[index]!;
        const rank = new RankProcess(
          spec,
          settings,
          () => idle[index] ?? new RankChild(launch, pipes[fresh.indexOf(spec)]!),
        );
        idle[index]?.resume(launch);
        this.#ranks.push(rank);
        if (rank.child.pid !== undefined) this.#family.addGroup(rank.child.pid);
        void rank.ended.then(({ exitCode }) => {
          if (exitCode === 0) this.finishedRanks.push(spec.rank);
          this.#family.forgetEmptyGroups();
        });
      }
    } catch (error) {
      this.#killAll();
      throw error;
    }
    this.finished = this.#finish();
  }

  /** Does nothing once all ranks are idle. */
  stop(signals: StopSignals): void {
    if (this.#allKept) return;
    if (signals.signal === "SIGKILL") this.#killAll();
    else this.#stopAll(signals);
  }

  /** Stops the ranks, idle ones too, and resolves when nothing of them is left. */
  async end(): Promise<void> {
    const wereKept = this.#allKept;
    this.#stopAll();
    await this.finished;
    if (wereKept) await this.#cleanUp();
  }

  signal(signal: NodeJS.Signals): void {
    void ranksHaveGot(signal).then((have) => {
      if (!have) for (const rank of this.#ranks) rank.signal(signal);
    });
  }

  resize(size: TerminalSize): void {
    for (const { child } of this.#ranks) child.resize(size);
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

  /** Answers `wants-standby`, which a rank's forks may send too. */
  prepareStandby(pid: number, imports: string): void {
    const spec = this.#ranks.find(({ child, isRunning }) => isRunning && child.pid === pid)?.spec;
    if (spec) this.#settings.standbys.prepare(spec, launchOf(spec, this.#settings), imports);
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

  /** Starts the shutdown timeout. A second call does nothing, so that a rank that is saving is not disturbed. */
  #stopAll(signals: StopSignals = { signal: "SIGTERM" }): void {
    if (this.#killAt !== Infinity) return;
    const { shutdownTimeoutMs } = this.#settings;
    this.#killAt = performance.now() + shutdownTimeoutMs;
    this.#killTimer = setTimeout(() => this.#killAll(), shutdownTimeoutMs);
    const ranks = this.#ranks.flatMap((rank) => {
      const { child } = rank;
      child.dismiss();
      const signal = child.isRunning && !child.isExiting ? rank.chooseStopSignal(signals) : undefined;
      return child.pid === undefined ? [] : { pid: child.pid, signal, exited: child.exited };
    });
    void ranksHaveGot(signals.signal).then((have) =>
      this.#family.stop(have ? ranks.map((rank) => ({ ...rank, signal: undefined })) : ranks, signals.signal),
    );
  }

  #killAll(): void {
    this.#killAt = Math.min(this.#killAt, performance.now());
    clearTimeout(this.#killTimer);
    for (const rank of this.#ranks) {
      rank.child.dismiss();
      rank.chooseStopSignal({ signal: "SIGKILL" });
    }
    this.#family.signal("SIGKILL");
  }

  #onLogError(path: string, error: Error): void {
    if (this.#hasLostLogs) return;
    this.#hasLostLogs = true;
    void this.#settings.send({ type: "notice", message: incompleteLogs(path, error) });
  }

  readonly #onNoTerminal = ({ message }: Error): void =>
    void this.#settings.send({
      type: "notice",
      message: `The ranks write to pipes, and may show no bars or colours, as they have no terminal: ${message}.`,
    });

  async #finish(): Promise<void> {
    await Promise.all(this.#ranks.map((rank) => rank.reported));
    if (!this.#allKept) await this.#cleanUp();
    await this.#settings.send({ type: "finished" });
  }

  async #cleanUp(): Promise<void> {
    this.#stopAll();
    await this.#family.gone(() => this.#killAt);
    clearTimeout(this.#killTimer);
    await Promise.all(this.#ranks.map((rank) => rank.closeOutput()));
  }
}
