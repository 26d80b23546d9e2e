import { CodeDecoder } from "./decode/code-decoder.js";
import { type ParsedPayload, parsePayload, readPayload } from "./decode/parse.js";
import { importModule } from "./decode/modules.js";
import { GraphReader, missingProviders } from "./decode/reader.js";
import { type ProjectOptions, projectRootOf } from "./project.js";

/** Rebuilds the roots that `pack()` was given, importing the modules that they refer to. */
export async function unpackFile(
  path: string,
  options: ProjectOptions = {},
): Promise<Record<string, unknown>> {
  return rebuild(await readPayload(path), options);
}

/** The same, from the chunks joined in memory. */
export async function unpack(
  bytes: Uint8Array,
  options: ProjectOptions = {},
): Promise<Record<string, unknown>> {
  return rebuild(parsePayload(bytes), options);
}

async function rebuild(payload: ParsedPayload, options: ProjectOptions): Promise<Record<string, unknown>> {
  for (const own of missingProviders(payload.graph)) await importModule({ own });
  const code = new CodeDecoder(projectRootOf(options));
  await code.loadModules(payload.graph);
  return new GraphReader(payload, code).read();
}
