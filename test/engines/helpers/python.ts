import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "vitest";

/** A Python that has PyTorch, or "" if there is none. `npm run test:engines` provides one. */
export const python = process.env.TORCH_DISTRIBUTOR_TEST_PYTHON ?? "";
export const hasPython = existsSync(python);
export const torchrun = join(dirname(python), "torchrun");

/** A `describe` for tests that need an engine. Without it they show as skipped, and in CI they fail. */
export function requires(available: boolean, what: string): (name: string, tests: () => void) => void {
  if (available) return describe;
  if (process.env.CI !== "true") return (name, tests) => describe.skip(`${name} (needs ${what})`, tests);
  return (name) =>
    test(name, () => {
      throw new Error(`These tests need ${what}, which \`npm run test:engines\` should have installed.`);
    });
}
