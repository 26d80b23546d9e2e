import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { invalidArgument } from "./arguments.js";

/** `s3://bucket`, `dbfs:/models`. One letter would be a Windows drive. */
const SCHEME = /^[a-z][a-z\d+.:-]+:\//i;

/** The path that a user's path or file URL names. A relative one stays so, since it may be a program's name. */
export function checkPath(name: string, value: unknown): string {
  const isUrl = value instanceof URL || (typeof value === "string" && SCHEME.test(value));
  if (isUrl && !/^file:/i.test(String(value))) throw notLocal(name, String(value));
  const path = isUrl ? pathOfUrl(value) : value;
  if (typeof path === "string" && path !== "" && !path.includes("\0")) return path;
  throw invalidArgument(name, "a path or a file URL", isUrl ? String(value) : value);
}

/** For the few options to which `""` is a value too. */
export function checkPathOrEmpty(name: string, value: unknown): string {
  return value === "" ? value : checkPath(name, value);
}

function notLocal(name: string, url: string): TypeError {
  const scheme = url.slice(0, url.indexOf(":") + 1);
  return new TypeError(
    `Expected ${name} to be on a local or mounted file system, but received a URL that starts with "${scheme}". ` +
      `Mount that storage and give its path. For a local folder that is named ${scheme}, start with "./".`,
  );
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
