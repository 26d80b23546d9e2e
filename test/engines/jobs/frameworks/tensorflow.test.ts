import { expect, test } from "vitest";
import { packageRoot } from "../../../helpers/sandbox.js";
import { canMakeHosts, useNetwork } from "../../helpers/network.js";
import { requires } from "../../helpers/python.js";
import { JOB_TIMEOUT_MS } from "../../helpers/scenarios.js";
import { hasTensorflow, TENSORFLOW, TENSORFLOW_SCRIPT } from "./support.js";

// TensorFlow listens on every interface, so it gets a host with no route out.
requires(hasTensorflow && canMakeHosts, "TensorFlow and root")("TensorFlow", () => {
  const network = useNetwork(0);

  async function linesOf(numProcesses, settings) {
    const driver = `import { tensorflow, TorchDistributor } from "torch-distributor";
      const [options, settings, script] = JSON.parse(process.argv[1]);
      await new TorchDistributor({ ...options, framework: tensorflow(settings) }).run(script);`;
    const input = JSON.stringify([{ ...TENSORFLOW, numProcesses }, settings, TENSORFLOW_SCRIPT]);
    const { code, stdout, stderr } = await network.driver.spawn(
      [process.execPath, "--input-type=module", "--eval", driver, input],
      { cwd: packageRoot },
    ).done;
    expect(code, stderr).toBe(0);
    await network.untilClean();
    return stdout.trimEnd().split("\n").sort();
  }

  test("a chief and a worker complete an all-reduce", { timeout: JOB_TIMEOUT_MS }, async () => {
    expect(await linesOf(2, {})).toEqual(["[rank 0] chief sum 3.0", "[rank 1] worker sum 3.0"]);
  });

  test(
    "a chief uses a worker and a parameter server, which end with it",
    { timeout: JOB_TIMEOUT_MS },
    async () => {
      expect(await linesOf(3, { numPs: 1, endsWith: "chief" })).toEqual(["[rank 0] sum 3.0 on ps"]);
    },
  );
});
