import { join } from "node:path";
import { ownRequire } from "../support/system/package.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { parsePayload } from "./decode/parse.js";
import { GraphReader, missingProviders } from "./decode/reader.js";
import { dataOnly } from "./encode/data-only.js";
import { GraphWriter } from "./encode/writer.js";
import { OWN_ROOT } from "./project.js";

/** Structured-clone data and tensors, as bytes. Throws a TypeError for code and for instances of other classes. */
export function serializeData(value: unknown): Uint8Array {
  const writer = new GraphWriter();
  writer.write({ value }, dataOnly(writer));
  return Buffer.concat(writer.toChunks());
}

/** Reads what `serializeData()` wrote. Whatever the bytes hold, none of it is run or imported. */
export function deserializeData(bytes: Uint8Array): unknown {
  if (!ArrayBuffer.isView(bytes)) throw invalidArgument("bytes", "a Uint8Array", bytes);
  const payload = parsePayload(bytes);
  for (const provider of missingProviders(payload.graph)) ownRequire(join(OWN_ROOT, provider));
  return new GraphReader(payload).read().value;
}
