import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { invalidArgument } from "../validation/arguments.js";

export function toPath(path: string | URL): string {
  if (path instanceof URL) return fileURLToPath(path);
  if (typeof path !== "string" || path === "") throw invalidArgument("path", "a path or a file URL", path);
  return resolve(path);
}
