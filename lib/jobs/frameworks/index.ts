import { checkOneOf, checkType } from "../../support/validation/arguments.js";
import { deepspeed } from "./deepspeed.js";
import { horovod } from "./horovod.js";
import { mxnet } from "./mxnet.js";
import { pytorch } from "./pytorch.js";
import { tensorflow } from "./tensorflow.js";
import type { FrameworkWrapper } from "./wrapper.js";

const BUILT_IN = { pytorch, deepspeed, tensorflow, horovod, mxnet } satisfies Record<
  string,
  () => FrameworkWrapper
>;

export type FrameworkName = keyof typeof BUILT_IN;
export const FRAMEWORK_NAMES = Object.keys(BUILT_IN);

export function resolveFramework(framework: FrameworkName | FrameworkWrapper = "pytorch"): FrameworkWrapper {
  if (typeof framework !== "object" || framework === null) {
    checkOneOf("framework", framework, FRAMEWORK_NAMES);
    return BUILT_IN[framework]();
  }
  checkType("framework.name", framework.name, "string");
  const { command, roles, files } = framework as { command: unknown; roles?: unknown; files?: unknown };
  checkType("framework.command", command, "function");
  if (roles !== undefined) checkType("framework.roles", roles, "function");
  if (files !== undefined) checkType("framework.files", files, "function");
  return framework;
}
