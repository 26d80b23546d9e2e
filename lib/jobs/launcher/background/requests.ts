/**
 * How other processes reach a background job's driver: by files in its private folder. Unlike a socket, those also
 * lead from a login node to a driver in a batch job, and need no token.
 */
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { writeSmallFileSync } from "../../../support/records/atomic.js";
import { readObject, toLine } from "../../../support/records/json-files.js";
import type { Job } from "../job.js";
import type { JobStatus } from "../status/status.js";
import { BackgroundFile } from "./folders.js";

type Request = { type: "status" } | { type: "cancel" | "signal"; signal: NodeJS.Signals };

const POLL_MS = 100;
const STATUS_TIMEOUT_MS = 15_000;

const requestsIn = (folder: string) => join(folder, BackgroundFile.requests);
const answerTo = (request: string) => request.replace(/\.request$/, ".answer");

function listRequests(folder: string): string[] {
  const names = existsSync(requestsIn(folder)) ? readdirSync(requestsIn(folder)) : [];
  return names.filter((name) => name.endsWith(".request")).sort();
}

export function sendRequest(folder: string, request: Request): string {
  const path = join(requestsIn(folder), `${Date.now()}-${randomUUID()}.${request.type}.request`);
  writeSmallFileSync(path, toLine(request));
  return path;
}

/** A request to cancel is never removed, so it also holds for a driver that starts later. */
export const isCancelled = (folder: string): boolean =>
  listRequests(folder).some((name) => name.endsWith(".cancel.request"));

/** Resolves to nothing if the driver does not answer, or no longer runs. */
export async function askStatus(folder: string, isRunning: () => boolean): Promise<JobStatus | undefined> {
  const request = sendRequest(folder, { type: "status" });
  try {
    for (
      const start = Date.now();
      Date.now() - start < STATUS_TIMEOUT_MS && isRunning();
      await sleep(POLL_MS)
    ) {
      const answer = await readObject(answerTo(request));
      if (answer) return answer as unknown as JobStatus;
    }
    return undefined;
  } finally {
    for (const path of [request, answerTo(request)]) rmSync(path, { force: true });
  }
}

/** The driver's side, until the result is disposed of. */
export function serveRequests(folder: string, job: Job): Disposable {
  let seen = new Set<string>();
  async function serve(path: string): Promise<void> {
    const request = (await readObject(path)) as Request | undefined;
    if (request?.type === "status") writeSmallFileSync(answerTo(path), toLine(await job.status()));
    if (request?.type === "cancel") job.cancel(request.signal);
    if (request?.type !== "signal") return;
    rmSync(path);
    job.sendSignal(request.signal);
  }
  async function look(): Promise<void> {
    const [earlier, names] = [seen, listRequests(folder)];
    seen = new Set(names);
    await Promise.all(
      names.filter((name) => !earlier.has(name)).map((name) => serve(join(requestsIn(folder), name))),
    );
  }
  // A full disk, or a folder that someone removed, must not end the training.
  const timer = setInterval(() => void look().catch(() => {}), POLL_MS);
  return { [Symbol.dispose]: () => clearInterval(timer) };
}
