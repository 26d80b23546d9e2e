/** The soak's jobs on two hosts, whose network is cut, or whose second node dies or comes late. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { packageRoot } from "#lib/support/system/package.js";
import { Network } from "../../test/engines/helpers/namespaces.js";
import { type Scenario, STEPS_PER_CHECKPOINT } from "./scenario.js";

const SHORT_CUT_MS = 700;
const LONG_CUT_MS = 3500;

async function run(network: Network, scenario: Scenario, hangMs: number): Promise<string | undefined> {
  const { fault, faultAtMs, steps, keepsFiles, awaitsSaves } = scenario;
  const [first, second] = network.hosts as [Network["driver"], Network["driver"]];
  const flags = [
    "--nnodes=1:2",
    `--rdzv-endpoint=${first.address}`,
    `--rdzv-conf=last_call_timeout=${fault === "late-node" ? 0 : 30},timeout=${fault === "late-node" ? 3 : 30}`,
    `--host-timeout=${fault === "long-cut" ? 2 : 60}`,
    "--shutdown-timeout=0.3",
    ...(keepsFiles ? [`--storage-path=${awaitsSaves ? network.shared : "kept"}`] : []),
  ];
  const rank = [join(import.meta.dirname, "node-rank.ts"), String(steps), String(STEPS_PER_CHECKPOINT)];
  const command = [process.execPath, join(packageRoot, "dist/cli/main.js"), "run", ...flags, ...rank];

  async function strike(): Promise<string | undefined> {
    const zero = first.spawn(command);
    if (fault === "late-node") await sleep(faultAtMs);
    const other = second.spawn(command);
    await zero.saw("training");
    await sleep(faultAtMs / 3);
    if (fault === "lost-node") await second.shutDown();
    else if (fault !== "late-node") {
      second.plug("down");
      await sleep(fault === "short-cut" ? SHORT_CUT_MS : LONG_CUT_MS);
      second.plug("up");
    }
    const [{ code, stdout, stderr }, follower] = await Promise.all([zero.done, other.done]);
    if (code !== 0 || !stdout.endsWith(`total ${(steps * (steps + 1)) / 2}\n`))
      return `node 0 gave ${stdout}${stderr}`;
    if (fault === "short-cut" && (follower.code !== 0 || stdout.split("training").length > 2))
      return `a short cut disturbed the job: ${stderr}${follower.stderr}`;
    const left = (fault === "lost-node" ? [first] : [first, second]).flatMap((host) => host.leftovers());
    return left.length > 0 ? `it left ${left.join(", ")}` : undefined;
  }
  return Promise.race([strike().catch(String), sleep(hangMs, "it hung", { ref: false })]);
}

/** Says what went wrong, if anything did. */
export async function driveNodes(scenario: Scenario, hangMs: number): Promise<string | undefined> {
  const network = new Network(2);
  await network.start();
  return run(network, scenario, hangMs).finally(() => network.stop());
}
