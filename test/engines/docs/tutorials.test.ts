import { beforeEach, expect, test, vi } from "vitest";
import { follow } from "../../docs/pages.js";
import { useSandbox } from "../../helpers/sandbox.js";
import { hasPython, python, requires } from "../helpers/python.js";

const sandbox = useSandbox();

test("the tutorial reaches the same accuracy on two ranks, with a crash and without", async () => {
  const unbroken = await follow(sandbox, "docs/tutorial.md", "parallel.ts");
  const crashed = await follow(sandbox, "docs/tutorial.md", "restart.ts");
  expect(crashed.stderr).toContain("restart 1 of 1. Rank 0 failed with Error: crashing on purpose");
  expect(crashed.stdout).toContain(/^accuracy .*/m.exec(unbroken.stdout)[0]);
  expect(sandbox.has("runs/local/checkpoint_000004/state.pt")).toBe(true);
});

requires(hasPython, "Python with PyTorch")("the tutorial for torchrun's users", () => {
  const step = (text: string) => follow(sandbox, "docs/from-torchrun.md", text);
  beforeEach(() => void vi.stubEnv("PYTHON_EXEC", python));

  test("runs a plain script", () => step("--nproc-per-node 2 train.py"));

  test("resumes after a crash", async () => {
    expect((await step("resume.py")).stderr).toContain("RuntimeError: crashing on purpose");
    expect(sandbox.has("runs/line/checkpoint_000003/state.pt")).toBe(true);
  });

  test("starts the script from TypeScript", () => step("driver.mts"));
});
