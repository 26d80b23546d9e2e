import { existsSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test, vi } from "vitest";
import { freePort, useSandbox } from "../../../helpers/sandbox.js";
import { hasPython, python, requires } from "../../helpers/python.js";

const sandbox = useSandbox();
const script = (name) => join(import.meta.dirname, "scripts", name);
beforeEach(() => void vi.stubEnv("PYTHON_EXEC", python));

requires(hasPython, "Python with PyTorch")("the agent's store serves Python", () => {
  test.each([
    "rank_0_leaves_first",
    "on_the_master_port",
    "on_a_port_of_its_own",
    "with_the_variable_changed",
    "every_request",
  ])("%s", async (form) => {
    const { code, stderr } = await sandbox.run([
      "--nproc-per-node=3",
      script("stores.py"),
      form,
      await freePort(),
    ]).done;
    expect(code, stderr).toBe(0);
  });
});

requires(hasPython, "Python with PyTorch")("a rank whose loader shares files", () => {
  const filesLeft = () => {
    const files = sandbox.read("files").split("\n");
    expect(files.length).toBeGreaterThan(2);
    return files.filter((file) => existsSync(file));
  };

  test("leaves none after a success", async () => {
    expect((await sandbox.run([script("shared_loader.py"), "finish"]).done).code).toBe(0);
    expect(filesLeft()).toEqual([]);
  });

  test("can still use its workers to save on SIGTERM", async () => {
    const { child, saw, done } = sandbox.run([script("shared_loader.py"), "wait"]);
    await saw("ready");
    child.kill("SIGTERM");
    await done;
    expect([sandbox.read("saved"), filesLeft()]).toEqual(["20", []]);
  });

  test("leaves none when it is killed with its workers", async () => {
    const { child, saw, done } = sandbox.run(["--shutdown-timeout=0", script("shared_loader.py"), "wait"]);
    await saw("ready");
    child.kill("SIGTERM");
    await done;
    expect([sandbox.has("saved"), filesLeft()]).toEqual([false, []]);
  });
});
