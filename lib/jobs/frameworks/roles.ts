import { invalidArgument } from "../../support/validation/arguments.js";
import type { FrameworkWrapper, Role } from "./wrapper.js";

/** Short and plain enough to be part of a pod's name. */
const ROLE_NAME = /^[a-z][a-z\d]{0,19}$/;

const isRole = (role?: Partial<Role>) =>
  ROLE_NAME.test(role?.name ?? "") && Number.isInteger(role!.count) && role!.count! >= 0;

function fault(roles: Role[], numProcesses: number): string | undefined {
  if (!Array.isArray(roles) || !roles.every(isRole))
    return "an array of { name, count }, each name of up to 20 lower-case letters and digits";
  if (new Set(roles.map(({ name }) => name)).size < roles.length) return "named differently";
  if (roles.reduce((sum, { count }) => sum + count, 0) !== numProcesses)
    return `${numProcesses} processes in all`;
  return roles.find(({ count }) => count > 0)!.isService ? "led by one that is no service" : undefined;
}

/** The roles of a job, in rank order, if its wrapper has any. One may have no processes. */
export function rolesOf(framework: FrameworkWrapper, numProcesses: number): Role[] | undefined {
  if (!framework.roles) return undefined;
  const roles = framework.roles(numProcesses);
  const expected = fault(roles, numProcesses);
  if (!expected) return roles;
  throw invalidArgument(`the roles from the framework wrapper "${framework.name}"`, expected, roles);
}
