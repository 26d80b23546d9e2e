/** The flags of Node itself that a Node rank starts with. */
import { join } from "node:path";
import { invalidArgument } from "../../support/validation/arguments.js";
import { arrayOf, type Check } from "../../support/validation/checks.js";
import type { JobPlan } from "./plan.js";

const HEAP_FLAG = /^--max[-_](old[-_]space|semi[-_]space|heap)[-_]size=/;
const INSPECT_FLAG = /^(--inspect(?:-brk|-wait)?)(?:=(?:(.+):)?(\d+)|=(.+))?$/;
/** One past Node's own, which the driver may be using. */
const FIRST_INSPECTOR_PORT = 9230;
const PROFILE_FOLDER_FLAG = "--cpu-prof-dir=";

export const checkExecArgv: Check = arrayOf((name, flag) => {
  if (typeof flag !== "string" || !/^-[^\0]+$/.test(flag))
    throw invalidArgument(
      name,
      `a flag of Node's, with any value after "=", such as "--stack-size=2000"`,
      flag,
    );
});

export const ownHeapFlags = (): string[] => process.execArgv.filter((flag) => HEAP_FLAG.test(flag));

/** A command line overrides NODE_OPTIONS, so not those that the job's `env` sets there. */
function inheritedFlags({ host }: JobPlan): string[] {
  const chosen = host.env.NODE_OPTIONS?.replaceAll("_", "-") ?? "";
  return ownHeapFlags().filter((flag) => !chosen.includes(HEAP_FLAG.exec(flag)![0].replaceAll("_", "-")));
}

/** Port 0 is any free one. */
function withOwnPort(flag: string, localRank: number): string {
  const [, name, host, port = FIRST_INSPECTOR_PORT, hostAlone] = INSPECT_FLAG.exec(flag) ?? [];
  if (!name) return flag;
  return `${name}=${host ?? hostAlone ?? "127.0.0.1"}:${Number(port) && Number(port) + localRank}`;
}

export function nodeFlagsFor(
  plan: JobPlan,
  { rank, localRank }: { rank: number; localRank: number },
): string[] {
  const flags = (plan.execArgv ?? inheritedFlags(plan)).map((flag) => withOwnPort(flag, localRank));
  if (!flags.includes("--cpu-prof")) return flags;
  const folder = flags
    .findLast((flag) => flag.startsWith(PROFILE_FOLDER_FLAG))
    ?.slice(PROFILE_FOLDER_FLAG.length);
  return [...flags, PROFILE_FOLDER_FLAG + join(folder ?? "cpu-profiles", `rank_${rank}`)];
}
