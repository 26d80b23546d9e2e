import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { invalidArgument } from "./arguments.js";

/** The absolute path that a user's path or file URL names. */
export function toPath(parameter: string, path: unknown): string {
  if (path instanceof URL) return resolve(fileURLToPath(path));
  if (typeof path === "string" && path !== "" && !path.includes("\0")) return resolve(path);
  throw invalidArgument(parameter, "a path or a file URL", path);
}
