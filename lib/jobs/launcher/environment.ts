import type { EnvChanges } from "../../protocol/messages.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import type { Check } from "../../support/validation/checks.js";
import { isObject } from "../../support/validation/records.js";

/** Checks a user's environment variables. `undefined` removes one. */
export function toEnvChanges(parameter: string, env: unknown): EnvChanges {
  if (!isObject(env)) throw invalidArgument(parameter, "an object of variables", env);
  const changes: EnvChanges = {};
  for (const [name, value] of Object.entries(env)) {
    if (name === "" || name.includes("=") || name.includes("\0")) {
      throw invalidArgument(`each name in ${parameter}`, "a variable's name", name);
    }
    if (value !== undefined && (typeof value !== "string" || value.includes("\0"))) {
      throw invalidArgument(`${name} in ${parameter}`, "a string without NUL", value);
    }
    changes[name] = value ?? null;
  }
  return changes;
}

export const checkEnv: Check = (name, value) => void toEnvChanges(name, value);
