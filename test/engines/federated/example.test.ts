import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

test("the FedAvg example reaches 97% on MNIST within 150 rounds", { timeout: 600_000 }, async () => {
  const example = ["--import", "tsx", join("examples", "fedavg", "main.ts")];
  const { code, stdout, stderr } = await sandbox.node(example, { cwd: packageRoot }).done;
  expect([code, stderr]).toEqual([0, ""]);
  const [, round] = /Reached 97% in round (\d+)/.exec(stdout) ?? [];
  expect(Number(round)).toBeLessThanOrEqual(150);
  expect(stdout).toMatch(new RegExp(`round ${round}/.*test/acc 0\\.97`));
});
