/** Where background jobs are kept: a folder each, which holds the job's record and only its user can open. */
import { existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { isLocked } from "../../../support/records/lock.js";
import { removeFolderOrWarn } from "../../../support/system/folders.js";
import { warn } from "../../../support/validation/warnings.js";
import { batchState } from "../../clusters/slurm/batch.js";
import { hasRecord, type Header, readHeader } from "../record/format.js";

/** Beside the record's files. */
export const BackgroundFile = {
  /** What the driver is to run. It may hold secrets, so only a batch job that is unfinished or has failed keeps it. */
  order: "order",
  result: "result",
  /** What the driver itself prints. */
  log: "driver.log",
  requests: "requests",
  checkpoints: "checkpoints",
} as const;

const KEEP_MS = 30 * 24 * 3600_000;
const ID = /^[\da-f]{8}$/;

export interface BackgroundJob {
  folder: string;
  header: Header;
}

function jobsFolder(): string {
  const { XDG_STATE_HOME = "" } = process.env;
  const state = isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : join(homedir(), ".local/state");
  return join(state, "torch-distributor/jobs");
}

export function makeJobFolder(id: string): string {
  const folder = join(jobsFolder(), id);
  mkdirSync(join(folder, BackgroundFile.requests), { recursive: true, mode: 0o700 });
  return folder;
}

function allFolders(): string[] {
  const names = existsSync(jobsFolder()) ? readdirSync(jobsFolder()) : [];
  return names.filter((name) => ID.test(name)).map((name) => join(jobsFolder(), name));
}

/** The oldest first. */
export async function listJobs(): Promise<BackgroundJob[]> {
  const jobs: BackgroundJob[] = [];
  for (const folder of allFolders().filter(hasRecord))
    await readHeader(folder).then(
      (header) => jobs.push({ folder, header }),
      ({ message }: Error) => warn(`A job is left out: ${message}`),
    );
  return jobs.sort((a, b) => a.header.time - b.header.time);
}

/** By its id, or else the latest of that name. */
export async function findJob(idOrName: string): Promise<BackgroundJob> {
  const folder = join(jobsFolder(), idOrName);
  if (ID.test(idOrName) && hasRecord(folder)) return { folder, header: await readHeader(folder) };
  const named = (await listJobs()).findLast(({ header }) => header.name === idOrName);
  if (named) return named;
  throw new Error(
    `No background job in ${jobsFolder()} has the id or name ${JSON.stringify(idOrName)}. ` +
      '"torch-distributor jobs" lists them.',
  );
}

async function isExpired(folder: string): Promise<boolean> {
  // Writing the outcome touches the folder, and a driver that was lost last touched its lock.
  const times = [".", ...readdirSync(folder)].map((name) => statSync(join(folder, name)).mtimeMs);
  if (Date.now() - Math.max(...times) < KEEP_MS || isLocked(folder)) return false;
  const slurmJob = hasRecord(folder) && (await readHeader(folder)).slurmJob;
  return !slurmJob || (await batchState(slurmJob)) === "gone";
}

/** Removes the jobs that ended over 30 days ago. One that cannot be judged stays. */
export async function pruneJobs(): Promise<void> {
  for (const folder of allFolders())
    if (await isExpired(folder).catch(() => false)) await removeFolderOrWarn(folder);
}
