import { fileURLToPath } from "node:url";
import { expect } from "vitest";

/** Adds up the ranks' numbers, from 1. */
export const SUM_SCRIPT = fileURLToPath(new URL("sum.js", import.meta.url));

/** From the reports of `describeRank`, each rank with its host and its local rank. */
export const placesIn = (reports) =>
  reports.map(({ metrics: { rank, host, localRank } }) => `${rank} ${host} ${localRank}`).sort();

const INVITATION = "TORCH_DISTRIBUTOR_INVITATION=";

/** While a job runs: its token is in no command line, no rank's environment and none of `logs`. */
export function expectTokenHidden({ driver, hosts }, logs) {
  const processes = [driver, ...hosts].flatMap((host) => host.processes());
  const invitation = processes
    .flatMap(({ environment }) => environment)
    .find((entry) => entry.startsWith(INVITATION))
    .slice(INVITATION.length);
  const { token } = JSON.parse(Buffer.from(invitation, "base64url").toString());
  const ranks = processes.filter(({ command }) => command.includes("worker/main.js"));
  expect(ranks.length).toBeGreaterThan(0);
  const visible = JSON.stringify([processes.map(({ command }) => command), ranks, logs]);
  expect([token, invitation].filter((secret) => visible.includes(secret))).toEqual([]);
}
