import { invalidArgument } from "../support/validation/arguments.js";
import type { Check } from "../support/validation/checks.js";
import { getDefaultGroup } from "./init.js";
import { ProcessGroup } from "./process-group.js";

export const checkGroup: Check = (name, value) => {
  if (!(value instanceof ProcessGroup)) throw invalidArgument(name, "a process group", value);
};

export function groupOrDefault(owner: string, group = getDefaultGroup()): ProcessGroup {
  if (group) return group;
  throw new Error(`${owner} needs a process group. Await initProcessGroup() first.`);
}
