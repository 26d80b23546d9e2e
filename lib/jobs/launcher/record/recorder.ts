import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { decodeMetrics, encodeMetrics } from "../../../protocol/metrics.js";
import { appendToFileSync } from "../../../support/records/append.js";
import { LineWriter, toLine } from "../../../support/records/json-files.js";
import { parseJson } from "../../../support/records/json.js";
import { lockFolder } from "../../../support/records/lock.js";
import { eventFileName, firstEvents, scalarsEvent } from "../../../support/records/tensorboard.js";
import { flatten, numberAt } from "../../../support/records/values.js";
import type { Emit, JobEvents, ReportEvent } from "../events.js";
import { toPlainFailure } from "../outcome.js";
import type { JobPlan } from "../plan.js";
import {
  type Header,
  hasRecord,
  RecordFile,
  type RecordedOutcome,
  writeHeader,
  writeOutcome,
} from "./format.js";

export interface RecordOptions {
  folder: string;
  /** Whether the ranks' lines are among its events. */
  withLogs?: boolean;
  slurmJob?: string;
}

export function headerOf({ id, name, target, host }: JobPlan): Header {
  const command =
    target.kind === "call" ? `${target.name || "a function"}()` : [target.path, ...target.args].join(" ");
  const config = host.config === undefined ? undefined : decodeMetrics(host.config);
  const projectRoot = target.kind === "call" ? target.projectRoot : undefined;
  return { id, name, command, config, time: Date.now(), projectRoot };
}

function toRecorded(name: keyof JobEvents, event: object): object {
  if (name === "restart") {
    const { restartCount, error } = event as JobEvents["restart"][0];
    return { restartCount, failure: toPlainFailure(error) };
  }
  if (name !== "report") return event;
  const bigints = encodeMetrics((event as ReportEvent).metrics).split("\n")[1];
  return { ...event, bigints: bigints && parseJson(bigints) };
}

/** Writes a job's record as it runs. A record that cannot be written costs a notice, and not the training. */
export class Recorder {
  readonly #options: RecordOptions;
  readonly #notify: (message: string) => void;
  readonly #tensorBoardFile = eventFileName();
  readonly #steps = new Map<number, { step: number; isReported: boolean }>();
  /** What is yet to be written, by file. A rank may print many lines at once, and each write has its cost. */
  readonly #unwritten = new Map<string, Buffer[]>();
  #config = {};
  #lock?: Disposable;
  #hasFailed = false;

  constructor(options: RecordOptions, notify: (message: string) => void) {
    this.#options = options;
    this.#notify = notify;
  }

  /** Goes on with the record that is there, as when Slurm has requeued the job. */
  async open(header: Header): Promise<void> {
    const { folder, slurmJob } = this.#options;
    this.#config = header.config ?? {};
    try {
      mkdirSync(folder, { recursive: true });
      this.#lock = lockFolder(folder, "run");
      if (!hasRecord(folder)) writeHeader(folder, { ...header, slurmJob });
      rmSync(join(folder, RecordFile.outcome), { force: true });
      // Opening the file cuts off a line that a killed driver left torn.
      await (await LineWriter.open(join(folder, RecordFile.events))).close();
    } catch (error) {
      this.#fail(error);
    }
  }

  readonly add: Emit = (name, event) => {
    if (name === "log" && !this.#options.withLogs) return;
    this.#append(
      RecordFile.events,
      Buffer.from(toLine({ type: name, time: Date.now(), ...toRecorded(name, event) })),
    );
    if (name === "report") this.#addScalars(event as ReportEvent);
  };

  close(outcome: RecordedOutcome): void {
    this.#flush();
    try {
      writeOutcome(this.#options.folder, outcome);
    } catch (error) {
      this.#fail(error);
    }
    this.#lock?.[Symbol.dispose]();
  }

  /** A report without a `step` stays at the rank's last one. If the rank never gave one, its reports are counted. */
  #addScalars({ rank, metrics }: ReportEvent): void {
    if (this.#steps.size === 0) this.#append(this.#tensorBoardFile, firstEvents(this.#config));
    const [given, last] = [
      numberAt(metrics, "step"),
      this.#steps.get(rank) ?? { step: 0, isReported: false },
    ];
    const isStep = given !== undefined && given >= 0 && given <= Number.MAX_SAFE_INTEGER;
    const step = isStep ? Math.round(given) : last.step + (last.isReported ? 0 : 1);
    this.#steps.set(rank, { step, isReported: isStep || last.isReported });
    const prefix = rank === 0 ? "" : `rank_${rank}/`;
    const scalars = flatten(metrics, prefix);
    scalars.delete(`${prefix}step`);
    this.#append(this.#tensorBoardFile, scalarsEvent(step, scalars));
  }

  #append(file: string, data: Buffer): void {
    if (this.#hasFailed) return;
    if (this.#unwritten.size === 0) setImmediate(() => this.#flush());
    (this.#unwritten.get(file) ?? this.#unwritten.set(file, []).get(file)!).push(data);
  }

  #flush(): void {
    const files = [...this.#unwritten];
    this.#unwritten.clear();
    try {
      for (const [file, chunks] of files)
        appendToFileSync(join(this.#options.folder, file), Buffer.concat(chunks));
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    if (this.#hasFailed) return;
    this.#hasFailed = true;
    this.#notify(`The job goes on, but its record is incomplete: ${(error as Error).message}`);
  }
}
