// The least that a rank does: unpack a callable and its arguments, call it, and pack what came of it.
import { writeFileSync } from "node:fs";
import { pack, unpackFile } from "#lib/payload/index.js";

const [input, output, projectRoot] = process.argv.slice(2);
let outcome;
try {
  const { callable, args } = await unpackFile(input, { projectRoot });
  outcome = { value: await callable(...args) };
} catch (error) {
  outcome = { error };
}
for (const chunk of pack(outcome, { projectRoot, reply: true }).chunks)
  writeFileSync(output, chunk, { flag: "a" });
