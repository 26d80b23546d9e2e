import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { fromBufferPromise } from "yauzl";
import { ZipFile } from "yazl";
import { temporaryFolder } from "../../helpers/folders.js";

export const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}.pt2`, import.meta.url));

const entries = new Map();
const zip = await fromBufferPromise(readFileSync(fixture("classifier")));
for await (const entry of zip.eachEntry())
  entries.set(entry.fileName, await buffer(await zip.openReadStreamPromise(entry)));

const JSON_ENTRIES = {
  program: "classifier/models/model.json",
  weights: "classifier/data/weights/model_weights_config.json",
};
export const parts = () =>
  Object.fromEntries(
    Object.entries(JSON_ENTRIES).map(([part, name]) => [part, JSON.parse(entries.get(name))]),
  );

const folder = temporaryFolder();

/** The classifier's file, after `edit` has changed its `program` or its list of `weights`. */
export async function edited(edit, name = "edited") {
  const json = parts();
  edit(json);
  const changed = Object.entries(JSON_ENTRIES).map(([part, entry]) => [
    entry,
    Buffer.from(JSON.stringify(json[part]) ?? ""),
  ]);
  const archive = new ZipFile();
  for (const [entry, bytes] of new Map([...entries, ...changed]))
    archive.addBuffer(bytes, entry, { compress: false });
  archive.end();
  return written(await buffer(archive.outputStream), name);
}

export function written(bytes, name = "written") {
  writeFileSync(join(folder, `${name}.pt2`), bytes);
  return join(folder, `${name}.pt2`);
}
