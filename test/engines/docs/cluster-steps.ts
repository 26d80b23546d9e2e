import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandIn, expectShown, filesIn, readPage } from "../../docs/pages.js";
import { packageRoot } from "../../helpers/sandbox.js";
import type { Network } from "../helpers/namespaces.js";
import { python } from "../helpers/python.js";

/** The tutorials' steps on Slurm, for a test file that has started it on `network`, with two idle nodes. */
export function testTutorialsOnSlurm(network: Network): void {
  const { driver } = network;

  async function submit(name: string, text: string) {
    const page = readPage(`docs/${name}.md`);
    for (const [file, code] of Object.entries(filesIn(page))) driver.write(join(name, file), code);
    driver.write(join(name, "package.json"), '{ "type": "module" }');
    mkdirSync(driver.path(name, "node_modules"));
    symlinkSync(packageRoot, driver.path(name, "node_modules/torch-distributor"));
    const { args, shown } = commandIn(page, text);
    const where = { cwd: join(network.disk, name), env: { PYTHON_EXEC: python } };
    expectShown(await driver.spawn([process.execPath, ...args], where).done, shown);
  }

  test("the tutorial's last step trains on two nodes, and its checkpoints come back", async () => {
    await submit("tutorial", "cluster.ts");
    expect(existsSync(driver.path("tutorial/runs/cluster/checkpoint_000004/state.pt"))).toBe(true);
  });

  test("the tutorial for torchrun's users sends its script to two nodes", () =>
    submit("from-torchrun", "--cluster slurm"));
}
