import { checkOneOf, checkType } from "../validation/arguments.js";
import { horovod } from "./horovod.js";
import { pytorch } from "./pytorch.js";
import type { FrameworkWrapper } from "./wrapper.js";

const BUILT_IN = { pytorch, horovod } satisfies Record<string, () => FrameworkWrapper>;

export type FrameworkName = keyof typeof BUILT_IN;
export const FRAMEWORK_NAMES = Object.keys(BUILT_IN);

export function resolveFramework(framework: FrameworkName | FrameworkWrapper = "pytorch"): FrameworkWrapper {
  if (typeof framework !== "object" || framework === null) {
    checkOneOf("framework", framework, FRAMEWORK_NAMES);
    return BUILT_IN[framework]();
  }
  checkType("framework.name", framework.name, "string");
  checkType("framework.command", (framework as { command: unknown }).command, "function");
  return framework;
}
