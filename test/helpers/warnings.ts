import { format } from "node:util";
import { onTestFinished, vi } from "vitest";

/** The warnings that this test causes from now on. */
export function collectWarnings(): string[] {
  const warnings: string[] = [];
  const spy = vi.spyOn(console, "warn").mockImplementation((...args) => warnings.push(format(...args)));
  onTestFinished(() => spy.mockRestore());
  return warnings;
}
