import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const OWN_PACKAGE_FOLDER = resolve(fileURLToPath(import.meta.url), "../../..");

export function ownVersion(): string {
  return (JSON.parse(readFileSync(join(OWN_PACKAGE_FOLDER, "package.json"), "utf8")) as { version: string })
    .version;
}
