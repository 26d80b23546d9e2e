import { appendFileSync, mkdirSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { Job } from "../../jobs/launcher/job.js";
import { type JobPlan, logFolderName } from "../../jobs/launcher/plan.js";
import { linePrefix, type LineSource, terminalToDrawOn } from "../../jobs/launcher/prefix.js";
import { hasOneTerminal } from "../../jobs/launcher/terminal.js";
import type { OutputTargets, StreamName } from "../../protocol/messages.js";
import { warnOnce } from "../../support/validation/warnings.js";
import type { RunFlags } from "./flags.js";

/** What torchrun's log flags ask for. */
export class LogSettings {
  /** The run's own folder, if any of it is to be kept. */
  readonly folder?: string;
  readonly #flags: RunFlags;
  readonly #role: string;
  readonly #localRanks = new Map<number, number>();

  constructor(flags: RunFlags, runId: string, role: string) {
    this.#flags = flags;
    this.#role = role;
    const { logDir, redirects, tee } = flags;
    const parent = logDir || (redirects || tee ? join(tmpdir(), logFolderName("torchelastic")) : devNull);
    if (parent !== devNull) this.folder = resolve(parent, logFolderName(runId));
  }

  get hidesOutput(): boolean {
    return Boolean(this.#flags.redirects ?? this.#flags.localRanksFilter?.length);
  }

  readonly outputTargets: JobPlan["outputTargets"] = (localRank, stream) => {
    const targets = this.#targetsOf(localRank, stream);
    const bothDraw = stream === "stdout" && targets.terminal && this.#targetsOf(localRank, "stderr").terminal;
    return bothDraw && hasOneTerminal() ? { ...targets, withStderr: true } : targets;
  };

  readonly prefix = (source: LineSource): string => {
    const { rank, localRank, stream } = source;
    this.#localRanks.set(rank, localRank);
    return linePrefix(source, this.#role, this.#flags.tee?.(localRank, stream));
  };

  #targetsOf(localRank: number, stream: StreamName): OutputTargets {
    const { redirects, tee, localRanksFilter } = this.#flags;
    const [redirected, teed] = [redirects?.(localRank, stream), tee?.(localRank, stream)];
    const shown = !localRanksFilter?.length || localRanksFilter.includes(localRank);
    return {
      relay: shown && Boolean(teed || !redirected),
      file: Boolean(this.folder && (teed || redirected)),
      terminal: shown && !teed && !redirected ? terminalToDrawOn(stream) : undefined,
    };
  }

  /** Copies the tee'd lines that match a filter into the attempt's filtered_stdout.log or filtered_stderr.log. */
  duplicateLines(job: Job): void {
    const { tee, duplicateStdoutFilters: stdout, duplicateStderrFilters: stderr } = this.#flags;
    const { folder } = this;
    if (!folder || !tee || !(stdout || stderr)) return;
    let attempt = 0;
    job.on("restart", ({ restartCount }) => (attempt = restartCount));
    job.on("log", ({ rank, stream, line }) => {
      const localRank = this.#localRanks.get(rank)!;
      if (!tee(localRank, stream) || !{ stdout, stderr }[stream]?.some((text) => line.includes(text))) return;
      const prefix = this.prefix({ rank, localRank, stream });
      const file = join(folder, `attempt_${attempt}`, `filtered_${stream}.log`);
      try {
        // On a cluster the agents make their log folders elsewhere.
        mkdirSync(dirname(file), { recursive: true });
        appendFileSync(file, `${prefix}${line}\n`);
      } catch (error) {
        warnOnce(`The job goes on, but ${file} is incomplete: ${(error as Error).message}`, file);
      }
    });
  }
}
