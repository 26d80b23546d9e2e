import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { removeCheckpointsExcept, selectCheckpoints } from "../../jobs/checkpoints/retention.js";
import { openStorage, type Storage } from "../../jobs/checkpoints/storage.js";
import type { CheckpointConfig } from "../../protocol/messages.js";
import { appendToFile } from "../../support/records/append.js";
import { writeSmallFile } from "../../support/records/atomic.js";
import { LineWriter } from "../../support/records/json-files.js";
import { stringifyJson } from "../../support/records/json.js";
import { eventFileName, firstEvents, scalarsEvent } from "../../support/records/tensorboard.js";
import { type Config, numberAt } from "../../support/records/values.js";
import { joinLocation } from "../../support/validation/path.js";
import { type CheckpointAndMetrics, findCheckpoints } from "./checkpoints.js";
import { columnsOf, csvLines, csvTable } from "./csv.js";
import { dateLabel, TrialFile } from "./names.js";
import { flatMetrics, ownMetrics, readReports, type Report } from "./reports.js";
import { checkpointsAt, type SweepFolder } from "./sweep-folder.js";

export async function rewriteProgress(folder: string, history: Report[]): Promise<void> {
  if (history.length > 0)
    await writeSmallFile(join(folder, TrialFile.progress), csvTable(history.map(flatMetrics)));
}

/** Writes one trial's files. result.json is the record, and progress.csv can always be made again from it. */
export class TrialFolder {
  readonly path: string;
  /** Where its checkpoints are. */
  readonly location: string;
  readonly #sweep: SweepFolder;
  readonly #reports: LineWriter;
  readonly #retention: CheckpointConfig;
  readonly #eventFile: string;
  #storage?: Storage;
  #checkpoints: CheckpointAndMetrics[] = [];
  #columns = new Set<string>();
  #lacksColumns = false;

  private constructor(
    sweep: SweepFolder,
    name: string,
    reports: LineWriter,
    eventFile: string,
    retention: CheckpointConfig,
  ) {
    this.path = join(sweep.path, name);
    this.location = joinLocation(sweep.location, name);
    this.#sweep = sweep;
    this.#reports = reports;
    this.#eventFile = eventFile;
    this.#retention = retention;
  }

  static async open(
    sweep: SweepFolder,
    name: string,
    config: Config,
    retention: CheckpointConfig = {},
  ): Promise<TrialFolder> {
    const path = join(sweep.path, name);
    await mkdir(path, { recursive: true });
    await writeSmallFile(join(path, TrialFile.config), `${stringifyJson(config, { indent: 2 })}\n`);
    const history = await readReports(path);
    await rewriteProgress(path, history);
    const eventFile = join(path, eventFileName());
    await appendToFile(eventFile, firstEvents(config));
    const reports = await LineWriter.open(join(path, TrialFile.reports));
    const folder = new TrialFolder(sweep, name, reports, eventFile, retention);
    folder.#checkpoints = findCheckpoints(await checkpointsAt(folder.location), history);
    folder.#columns = new Set(columnsOf(history.map(flatMetrics)));
    return folder;
  }

  /** The report that came with the checkpoint from which the trial would resume. */
  get resumePoint(): Report | undefined {
    return this.#checkpoints.at(-1)?.[1];
  }

  async addReport(report: Report): Promise<void> {
    await this.#reports.append(report);
    await Promise.all([
      this.#addProgress(flatMetrics(report)),
      appendToFile(this.#eventFile, scalarsEvent(report.training_iteration!, ownMetrics(report))),
    ]);
    if (!report.checkpoint_dir_name) return;
    this.#checkpoints.push([joinLocation(this.location, report.checkpoint_dir_name), report]);
    await this.pruneCheckpoints();
  }

  async addFailure(number: number, description: string): Promise<void> {
    const entry = `Failure # ${number} (occurred at ${dateLabel()})\n${description}\n\n`;
    await appendToFile(join(this.path, TrialFile.errors), entry);
  }

  /** Also removes a checkpoint whose report never came, so that a resumed trial repeats that step and leaves no gap. */
  async pruneCheckpoints(): Promise<void> {
    this.#checkpoints = selectCheckpoints(this.#checkpoints, this.#retention, ([, report], metric) =>
      numberAt(report, metric),
    );
    // A checkpoint counts only with its report, so that must be stored before an older checkpoint goes.
    await this.#sweep.save();
    this.#storage ??= await openStorage(this.location);
    await removeCheckpointsExcept(
      this.#storage,
      this.#checkpoints.map(([path]) => path),
    );
  }

  async close(): Promise<void> {
    await this.#reports.close();
    if (this.#lacksColumns) await rewriteProgress(this.path, await readReports(this.path));
  }

  async #addProgress(row: Map<string, unknown>): Promise<void> {
    const isFirst = this.#columns.size === 0;
    if (isFirst) this.#columns = new Set(row.keys());
    this.#lacksColumns ||= [...row.keys()].some((key) => !this.#columns.has(key));
    const columns = [...this.#columns];
    const values = columns.map((column) => row.get(column));
    await appendToFile(join(this.path, TrialFile.progress), csvLines(isFirst ? [columns, values] : [values]));
  }
}
