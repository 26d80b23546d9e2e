import { isAbsolute, join, relative, resolve, sep } from "node:path";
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

const S3_URL = /^s3:\/\/([\w.-]{3,255})((?:\/[^/?\0]+)*)\/?$/i;

export const isS3Url = (location: string): boolean => location.startsWith("s3://");

/** A path as `checkPath` takes it, or `s3://bucket/prefix`. */
export function checkLocation(name: string, value: unknown): string {
  const text = value instanceof URL && value.protocol === "s3:" ? decodeURI(value.href) : value;
  if (typeof text !== "string" || !/^s3:/i.test(text)) return checkPath(name, value);
  const [, bucket, prefix] = S3_URL.exec(text) ?? [];
  if (bucket) return `s3://${bucket}${prefix}`;
  // Not shown, since Ray's form of the URL may hold a secret key.
  throw new TypeError(
    `Expected ${name} to have the form s3://bucket/prefix. ` +
      "Give keys, a region and an endpoint in AWS's own settings, such as AWS_ENDPOINT_URL.",
  );
}

/** The same, with a path made absolute. */
export function toLocation(name: string, value: unknown): string {
  const location = checkLocation(name, value);
  return isS3Url(location) ? location : resolve(location);
}

/** `path.join` would turn a URL's `//` into `/`. */
export const joinLocation = (location: string, name: string): string =>
  isS3Url(location) ? `${location}/${name}` : join(location, name);

/** Whether `path` is `folder` itself or lies inside it, by their names alone. */
export function isWithin(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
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
