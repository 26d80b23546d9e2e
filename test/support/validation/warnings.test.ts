import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

test("a warning is printed once for each key, even by a process that never yields", () => {
  const script = `
    import { warnOnce } from "#lib/support/validation/warnings.js";
    for (const step of [1, 2]) {
      warnOnce("100%d the same");
      warnOnce("at step " + step, "step");
    }
    process.kill(process.pid, "SIGKILL");`;
  const { stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
  expect(stderr).toBe("torch-distributor: warning: 100%d the same\ntorch-distributor: warning: at step 1\n");
});
