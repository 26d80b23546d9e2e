import { execFile } from "node:child_process";
import { promisify } from "node:util";

const script = `
  try { process.dlopen({ exports: {} }, process.argv[1]); }
  catch (error) { console.log(error.message); }`;

/** Why a library does not load in Node, or undefined if it does. Another process tries, as it might crash. */
export async function loadFailure(library: string, LD_PRELOAD?: string): Promise<string | undefined> {
  const env = { ...process.env, ...(LD_PRELOAD && { LD_PRELOAD }) };
  return promisify(execFile)(process.execPath, ["-e", script, library], { env }).then(
    ({ stdout }) => stdout.trim() || undefined,
    ({ signal, code }: { signal?: string; code?: number }) =>
      `loading it ended Node with ${signal ?? `code ${code}`}`,
  );
}
