import { placementFromEnvironment } from "#lib/distributed/environment.js";
import { localCluster } from "#lib/jobs/clusters/local.js";
import { runCommand } from "#lib/remote/command.js";
import { getContext } from "torch-distributor";
import { initProcessGroup } from "torch-distributor/distributed";
import { data } from "torch-distributor/torch";
import { afterEach, expect, test, vi } from "vitest";
import { ENVIRONMENTS } from "./environments.js";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

function stub(env) {
  for (const [name, value] of Object.entries<string>(env)) vi.stubEnv(name, value);
}

test.each(ENVIRONMENTS)("the context, the sampler and the group agree under %s", (_, env, expected) => {
  stub(env);
  const { rank, worldSize, localRank, localWorldSize, nodeRank } = getContext();
  expect([rank, worldSize, localRank, localWorldSize, nodeRank]).toEqual(expected);
  expect(new data.DistributedSampler([1, 2])).toMatchObject({ rank, numReplicas: worldSize });
  const alone = { rank: 0, worldSize: 1, localRank: 0, localWorldSize: 1 };
  expect(placementFromEnvironment() ?? alone).toMatchObject({ rank, worldSize, localRank, localWorldSize });
});

test("a variable that is no number is named", () => {
  stub({ PMI_RANK: "first", PMI_SIZE: "2" });
  expect(getContext).toThrow('The variable PMI_RANK must be a whole number, but is "first".');
});

test("ranks whose framework gives them no address each get a group of one, and are told", async () => {
  stub(ENVIRONMENTS.find(([name]) => name === "our agent inside Slurm")![1]);
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const group = await initProcessGroup();
  expect(group.worldSize).toBe(1);
  await group.destroy();
  expect(warn.mock.calls.join()).toMatch(/sets no MASTER_ADDR/);
});

test("a launcher that a remote command runs is believed", async () => {
  const script = `import("torch-distributor").then(({ getContext }) => process.exit(getContext().rank))`;
  const argv = ["env", "RANK=3", "WORLD_SIZE=4", process.execPath, "-e", script];
  const site = { cluster: localCluster, cwd: process.cwd(), folders: () => ({ input: "/", output: "/" }) };
  expect(await runCommand(argv, site, { stdio: "silent" })).toMatchObject({ exitCode: 3 });
});
