import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProjectRoot, pack, unpackFile } from "#lib/payload/index.js";

const RANK = fileURLToPath(new URL("rank.mjs", import.meta.url));

/** Calls a function in a fresh, plain Node process, and gives its result or throws its error. */
export function elsewhere(callable, ...args) {
  return runPacked(pack({ callable, args }));
}

/** `projectRoot` is where the other process finds the project, and `node` is what runs it. */
export async function runPacked(
  { chunks },
  { projectRoot = findProjectRoot(), node = process.execPath } = {},
) {
  const folder = mkdtempSync(join(tmpdir(), "payload-"));
  try {
    const [input, output] = [join(folder, "input"), join(folder, "output")];
    for (const chunk of chunks) writeFileSync(input, chunk, { flag: "a" });
    execFileSync(node, [RANK, input, output, projectRoot], { env: { ...process.env, NODE_OPTIONS: "" } });
    const outcome = await unpackFile(output);
    if ("error" in outcome) throw outcome.error;
    return outcome.value;
  } finally {
    rmSync(folder, { recursive: true });
  }
}
