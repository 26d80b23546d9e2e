/**
 * Above an uncaught error, Node quotes the line that threw it. A function that came by value runs from text that we
 * generated, under the name of the user's file, so for such an error this quotes that file instead.
 */
import { readFileSync } from "node:fs";
import { inspect } from "node:util";
import { rebuiltFiles } from "../payload/identity.js";

/** Nothing on a host that does not have the file. */
function quote(file: string, line: number): string[] {
  try {
    return readFileSync(file, "utf8")
      .split(/\r?\n/)
      .slice(line - 1, line);
  } catch {
    return [];
  }
}

function reportIfRebuilt(error: unknown): void {
  if (process.listenerCount("uncaughtException") > 0 || process.hasUncaughtExceptionCaptureCallback()) return;
  // The first frame that has a line: built-ins such as `Array.map` have none.
  const place = /^ +at (?:async )?(?:.*? \()?(.+):(\d+):\d+\)?$/m.exec(String(Object(error).stack));
  const [, file = "", line] = place ?? [];
  if (!rebuiltFiles.has(file)) return;
  // Node calls this next, once the other monitors have seen the error, and then prints nothing itself.
  process.once("uncaughtException", () => {
    console.error("%s", [`${file}:${line}`, ...quote(file, Number(line)), "", inspect(error)].join("\n"));
    process.exit(1);
  });
}

export function quoteUsersSourceOnError(): void {
  process.on("uncaughtExceptionMonitor", reportIfRebuilt);
}
