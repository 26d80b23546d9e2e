import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lock } from "proper-lockfile";
import { announce } from "./progress.js";

const options = {
  realpath: false,
  // A holder touches its lock all the time, so one that is this old belongs to a killed process.
  stale: 20_000,
  update: 2000,
  // Losing the lock, as in a suspend, is no reason to crash: results appear only by an atomic rename.
  onCompromised: () => {},
};

/** Runs `work` while no other process works on `path`, even from another host over a shared home. */
export async function exclusively<Result>(path: string, work: () => Promise<Result>): Promise<Result> {
  await mkdir(dirname(path), { recursive: true });
  const release = await acquire(path);
  try {
    return await work();
  } finally {
    await release().catch(() => {});
  }
}

async function acquire(path: string): Promise<() => Promise<void>> {
  for (let attempt = 0; ; attempt++) {
    try {
      return await lock(path, options);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ELOCKED") throw error;
    }
    if (attempt === 10) announce(`Waiting for another set-up that is working on ${path}`);
    await sleep(100);
  }
}
