/** Adding to the end of a file. A failure names the file, which Node's own error for a full disk does not. */
import { appendFileSync } from "node:fs";
import { appendFile } from "node:fs/promises";
import { writeError } from "./atomic.js";

export function appendToFile(path: string, data: string | Uint8Array): Promise<void> {
  return appendFile(path, data).catch((cause) => Promise.reject(writeError(path, cause)));
}

export function appendToFileSync(path: string, data: string | Uint8Array): void {
  try {
    appendFileSync(path, data);
  } catch (cause) {
    throw writeError(path, cause);
  }
}
