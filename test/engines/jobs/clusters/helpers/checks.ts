import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { python } from "../../../helpers/python.js";

/** Adds up the ranks' numbers, from 1. */
export const SUM_SCRIPT = fileURLToPath(new URL("sum.js", import.meta.url));

const PLACE_SCRIPT = fileURLToPath(new URL("../../../rank/place.js", import.meta.url));
export const PRINT_PLACE = [process.execPath, PLACE_SCRIPT, python];

/** What `PRINT_PLACE` prints on two hosts with two ranks each. */
export function expectFourPlaces({ code, stdout, stderr }) {
  expect(code, stderr).toBe(0);
  expect(stdout.trimEnd().split("\n").sort()).toEqual(
    [0, 1, 2, 3].map((rank) => `${`${rank}/4 `.repeat(4)}local ${rank % 2}/2 node ${rank >> 1}`),
  );
}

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
  const ranks = processes.filter(({ command }) => command.includes("rank/main.js"));
  expect(ranks.length).toBeGreaterThan(0);
  const visible = JSON.stringify([processes.map(({ command }) => command), ranks, logs]);
  expect([token, invitation].filter((secret) => visible.includes(secret))).toEqual([]);
}
