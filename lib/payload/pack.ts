import { CodeEncoder } from "./closures/code-encoder.js";
import { GraphWriter } from "./encode/writer.js";
import { isTypeScript, type ProjectOptions, projectRootOf } from "./project.js";

export interface PackOptions extends ProjectOptions {
  /**
   * Set this for a rank's result, which only the driver reads: a class that came from the driver is then
   * just named. Otherwise its code and all that it captures go too, for a reader that has never seen it.
   */
  reply?: boolean;
}

export interface Packed {
  /** Written one after another, these make the file that `unpackFile()` reads. */
  chunks: Uint8Array[];
  /** The user's own modules that the values import directly, as absolute paths. */
  localFiles: string[];
  needsTypeScript: boolean;
}

/**
 * Takes a snapshot of any values, functions included: imports go by reference, and the rest by value.
 * Throws a TypeError, with the chain of variables from the root's key, for what cannot travel.
 */
export function pack(roots: Record<string, unknown>, options: PackOptions = {}): Packed {
  const writer = new GraphWriter();
  using code = new CodeEncoder(writer, projectRootOf(options), options.reply ?? false);
  writer.write(roots, code);
  const localFiles = [...code.modules.localFiles];
  return { chunks: writer.toChunks(), localFiles, needsTypeScript: localFiles.some(isTypeScript) };
}
