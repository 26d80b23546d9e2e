import type { ErrorRecord } from "../../protocol/error-file.js";
import type { ProcessSpec } from "../../protocol/messages.js";
import { createPipes } from "./pipes.js";
import { ProcessFamily, sendSignal } from "./process-family.js";
import { RankProcess, type RankSettings } from "./rank-process.js";

export interface HostAttemptSettings extends Omit<RankSettings, "onLogError"> {
  workspace: string;
  shutdownTimeoutMs: number;
}

/** One run of this host's ranks, from their start until the last of their descendants is gone. */
export class HostAttempt {
  /** Resolves once the `finished` event is sent. */
  finished: Promise<void> = Promise.resolve();
  /** The ranks that have exited with 0. */
  readonly finishedRanks: number[] = [];

  readonly #settings: HostAttemptSettings;
  readonly #family: ProcessFamily;
  readonly #ranks: RankProcess[] = [];
  #hasLostLogs = false;
  #killAt = Infinity;
  #killTimer?: NodeJS.Timeout;

  constructor(settings: HostAttemptSettings) {
    this.#settings = settings;
    this.#family = new ProcessFamily(settings.workspace);
  }

  start(specs: ProcessSpec[]): void {
    const pipes = createPipes(this.#settings.workspace, 2 * specs.length);
    const settings: RankSettings = {
      ...this.#settings,
      onLogError: (...failure) => this.#onLogError(...failure),
    };
    try {
      for (const spec of specs) {
        const rank = new RankProcess(spec, settings, pipes.splice(0, 2));
        this.#ranks.push(rank);
        if (rank.pid !== undefined) this.#family.addGroup(rank.pid);
        void rank.exited.then(({ exitCode }) => {
          if (exitCode === 0) this.finishedRanks.push(spec.rank);
          this.#family.forgetEmptyGroups();
        });
      }
    } catch (error) {
      this.stop("SIGKILL");
      throw error;
    }
    this.finished = this.#finish();
  }

  /** The first call starts the shutdown timeout. After that, only SIGKILL has any effect. */
  stop(signal: NodeJS.Signals): void {
    const kill = signal === "SIGKILL";
    if (this.#killAt !== Infinity && !kill) return;
    const graceMs = kill ? 0 : this.#settings.shutdownTimeoutMs;
    this.#killAt = Math.min(this.#killAt, performance.now() + graceMs);
    clearTimeout(this.#killTimer);
    if (!kill) this.#killTimer = setTimeout(() => this.stop("SIGKILL"), graceMs);

    // A rank that has announced its exit is not signalled, or it would lose its exit code. Its children are, afterwards.
    const spared = kill ? [] : this.#ranks.filter((rank) => rank.isExiting);
    for (const rank of this.#ranks) if (!spared.includes(rank)) rank.noteStopSignal(signal);
    const groups = spared.map((rank) => rank.pid!);
    this.#family.signal(signal, groups);
    for (const rank of spared) void rank.exited.then(() => sendSignal(-rank.pid!, signal));
  }

  signal(signal: NodeJS.Signals): void {
    for (const rank of this.#ranks) rank.signal(signal);
  }

  expectExit(pid: number, exitCode: number): void {
    this.#ranks.find((rank) => rank.pid === pid)?.expectExit(exitCode);
  }

  recordError(errorFile: string, error: ErrorRecord): void {
    this.#ranks.find((rank) => rank.errorFile === errorFile)?.recordError(error);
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
    this.stop("SIGTERM");
    await this.#family.gone(() => this.#killAt);
    clearTimeout(this.#killTimer);
    await Promise.all(this.#ranks.map((rank) => rank.closeOutput()));
    await this.#settings.send({ type: "finished" });
  }
}
