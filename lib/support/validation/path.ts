import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { invalidArgument } from "./arguments.js";

/** The path that a user's path or file URL names. A relative one stays so, since it may be a program's name. */
export function checkPath(name: string, value: unknown): string {
  const isUrl = value instanceof URL || (typeof value === "string" && value.startsWith("file://"));
  const path = isUrl ? pathOfUrl(value) : value;
  if (typeof path === "string" && path !== "" && !path.includes("\0")) return path;
  throw invalidArgument(name, "a path or a file URL", isUrl ? String(value) : value);
}

/** For the few options to which `""` is a value too. */
export function checkPathOrEmpty(name: string, value: unknown): string {
  return value === "" ? value : checkPath(name, value);
}

function pathOfUrl(url: string | URL): string | undefined {
  try {
    return fileURLToPath(url);
  } catch {
    return undefined; // Node's own error would not name the option.
  }
}

/** The same, made absolute. */
export function toPath(name: string, value: unknown): string {
  return resolve(checkPath(name, value));
}
