/** The trials in a folder that Ray Tune wrote. Only its JSON and text are read: unpickling would run code. */
import { existsSync, readdirSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { type ErrorRecord, parseErrorSummary, toErrorRecord } from "../../protocol/error-file.js";
import { readObject } from "../../support/records/json-files.js";
import { parseJson } from "../../support/records/json.js";
import { decodeText, withPlainLineBreaks } from "../../support/system/text.js";
import { isRecord } from "../../support/validation/records.js";
import { TrialFile } from "./names.js";
import { isFolderName, STATUSES, type TrialState } from "./state.js";

/** What is not known here comes from the trial's reports. */
export type FoundTrial = Pick<TrialState, "folder" | "error"> & Partial<TrialState>;

const STATE_FILE = /^experiment_state-.*\.json$/;
const FAILURE_HEADING = /^Failure # \d+ \(occurred at .*\)$/m;
const EXCEPTION_LINE = /^[A-Za-z_][\w.<>]*(:( .*)?)?$/;
const CHAINED = /^(?:The above exception was the direct cause|During handling of the above exception).*:$/m;
// oxlint-disable-next-line no-control-regex -- Ray colours the tracebacks that it stores
const COLOUR = /\x1b\[[\d;]*m/g;

export const isRayStateFile = (name: string): boolean => STATE_FILE.test(name);

export function isRayExperiment(path: string): boolean {
  return readdirSync(path).some(isRayStateFile);
}

/** Ray lists its trials in no order, but the tag of each starts with its number. */
function parseTrial(entry: unknown): FoundTrial & { number: number } {
  const fields = parseJson((entry as string[])[0]!) as never;
  const { trial_id: id, relative_logdir: folder, experiment_tag: tag, status, config } = fields;
  return {
    number: parseInt(tag),
    id,
    folder: folder ?? id,
    status: STATUSES.includes(status) ? status : "PENDING",
    config: isRecord(config) ? config : undefined,
  };
}

async function listedTrials(path: string): Promise<FoundTrial[]> {
  const state = await readObject(path);
  try {
    const trials = (state!.trial_data as unknown[]).map(parseTrial).sort((a, b) => a.number - b.number || 0);
    if (trials.every(({ id, folder }) => typeof id === "string" && isFolderName(folder))) return trials;
  } catch {
    // Every kind of damage gets the error below, since the fix is the same.
  }
  throw new Error(
    `${path} is damaged, or from a Ray older than 2.7. Move it away, and the trials are read from their folders.`,
  );
}

/** The first line of that form after the frames, since a message may go on with lines such as "hint: …". */
function parseTraceback(traceback: string): ErrorRecord {
  const lines = traceback.split(CHAINED).at(-1)!.trim().split("\n");
  const start = lines.findIndex((line) => EXCEPTION_LINE.test(line));
  return parseErrorSummary(lines.slice(Math.max(start, 0)).join("\n"), traceback);
}

async function lastFailure(folder: string): Promise<ErrorRecord | undefined> {
  const path = join(folder, TrialFile.errors);
  if (!existsSync(path)) return undefined;
  const bytes = await readFile(path);
  let text: string;
  try {
    text = decodeText(bytes, path);
  } catch (error) {
    // The trial's error then says why its own is unknown, and the experiment still opens.
    return toErrorRecord(error);
  }
  const failure = withPlainLineBreaks(text).replaceAll(COLOUR, "").split(FAILURE_HEADING).at(-1)!.trim();
  return failure === "" ? undefined : parseTraceback(failure);
}

/** Ray saves its list only now and then, so a folder that the list lacks is a trial too. */
export async function findRayTrials(path: string): Promise<FoundTrial[]> {
  const names = (await readdir(path)).sort(new Intl.Collator("en", { numeric: true }).compare);
  const stateFile = names.findLast(isRayStateFile);
  const trials = stateFile ? await listedTrials(join(path, stateFile)) : [];

  const listed = new Set(trials.map(({ folder }) => folder));
  const isTrial = (name: string) =>
    [TrialFile.reports, TrialFile.config].some((file) => existsSync(join(path, name, file)));
  for (const folder of names) if (!listed.has(folder) && isTrial(folder)) trials.push({ folder });

  for (const trial of trials) {
    const folder = join(path, trial.folder);
    trial.config = (await readObject(join(folder, TrialFile.config))) ?? trial.config;
    if (trial.status === undefined || trial.status === "ERROR") trial.error = await lastFailure(folder);
  }
  return trials;
}
